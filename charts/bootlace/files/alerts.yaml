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

      - alert: BootlaceControllerAbsent
        expr: absent(bootlace_controller_active == 1)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: No Bootlace controller is at work, or Prometheus cannot scrape it.
          description: Without one, no node is updated or uncordoned. Run `kubectl bootlace doctor`.
