# A Prometheus rule file. The chart adds the label `namespace` and each runbook's link.
# "max by (pool)" keeps an alert the same one when another replica takes over.
groups:
  - name: bootlace
    rules:
      - alert: BootlaceRolloutHalted
        expr: max by (pool) (bootlace_pool_halted) > max by (pool) (bootlace_pool_rolled_back)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Failed nodes have halted the rollout of pool {{ $labels.pool }}.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the nodes and the cause.

      - alert: BootlaceRolledBack
        expr: max by (pool) (bootlace_pool_rolled_back) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} rejected its image and rolled back.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the nodes and the cause.

      - alert: BootlaceDrainBlocked
        expr: sum by (pool) (max by (pool, cause) (bootlace_nodes_waiting{cause=~"DrainBlocked|Skipped|Undrainable"})) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} cannot drain {{ $value }} of its nodes.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the nodes and the cause.

      - alert: BootlaceWaitingForQuorum
        expr: max by (pool) (bootlace_nodes_waiting{cause="Quorum"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} waits for a control-plane node that does not work.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the nodes and the cause.

      # Each node that is updated starts the six hours again.
      - alert: BootlaceRolloutStuck
        expr: >-
          max by (pool) (bootlace_nodes_waiting{cause=~"Budget|Others|NotReady|PodsToFinish|Drain|Health"}) > 0
          unless on (pool) max by (pool) (changes(bootlace_nodes{phase="Updated"}[10m])) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has nodes that wait, and has updated none for six hours.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the nodes and the cause.

      - alert: BootlaceNodeNotBack
        expr: max by (pool) (bootlace_nodes_waiting{cause="NodeDown"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} has {{ $value }} of its nodes still out of service after a reboot.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the nodes and the cause.

      - alert: BootlaceCredentialsStale
        expr: max by (pool) (bootlace_nodes_stale_credentials) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has old registry credentials on {{ $value }} of its nodes.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the nodes and the cause.

      # A halt and a rollback have alerts of their own.
      - alert: BootlacePoolStalled
        expr: max by (pool) (bootlace_pool_verdict{verdict="Stalled", reason!~"RolloutHalted|RolledBack"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has stalled, and needs a person.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the cause.
      - alert: BootlacePoolDegraded
        expr: max by (pool) (bootlace_pool_verdict{verdict="Degraded"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} is degraded.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the cause.
      - alert: BootlaceHoldForgotten
        expr: time() - min by (pool) (bootlace_oldest_hold_timestamp_seconds) > 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has had a node on hold for a week.
          description: Run `kubectl bootlace status {{ $labels.pool }}`, and `kubectl bootlace unhold` for each that can go on.
      # These three last for days, so a restart of the controller must not start them again.
      - alert: BootlacePauseForgotten
        expr: max by (pool) (last_over_time(bootlace_pool_paused[1h])) > 0
        for: 7d
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has been paused for a week.
          description: Run `kubectl bootlace resume {{ $labels.pool }}` once it can go on.
      - alert: BootlaceApprovalForgotten
        expr: max by (pool) (last_over_time(bootlace_pool_awaiting_approval[1h])) > 0
        for: 7d
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has awaited approval for a week.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the digest.
      - alert: BootlaceNodeBehind
        expr: max by (pool) (last_over_time(bootlace_nodes_behind[1h])) > 0
        for: 14d
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has had nodes behind its target for two weeks.
          description: Run `kubectl bootlace status {{ $labels.pool }}` for the cause.
      - alert: BootlaceHostNotCleaned
        expr: max(bootlace_nodes_uncleaned) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Hosts that have left their pool may still hold its credentials.
          description: Run `kubectl bootlace doctor` for the nodes.
      - alert: BootlaceNotificationsFailing
        expr: max by (receiver) (bootlace_notifications_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Bootlace cannot notify {{ $labels.receiver }}.
          description: Run `kubectl bootlace doctor --notify` for the cause.
      - alert: BootlaceControllerFailing
        expr: max(bootlace_controller_failing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Every pass of the Bootlace controller fails.
          description: No node is updated or uncordoned. Run `kubectl bootlace doctor` for the cause.
      - alert: BootlaceControllerAbsent
        expr: absent(bootlace_controller_active == 1)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: No Bootlace controller is at work, or Prometheus cannot scrape it.
          description: Without one, no node is updated or uncordoned. Run `kubectl bootlace doctor`.
