# For `promtool test rules`. Each alert is quiet a minute early, fires on time, and ends.
rule_files: [rules.yaml]
tests:
  # Pool b has finished rolling back, which is the next alert's.
  - interval: 1m
    input_series:
      - {series: 'bootlace_pool_halted{pool="a"}', values: 1x10 0x5}
      - {series: 'bootlace_pool_rolled_back{pool="a"}', values: 0x16}
      - {series: 'bootlace_pool_halted{pool="b"}', values: 1x16}
      - {series: 'bootlace_pool_rolled_back{pool="b"}', values: 1x16}
    alert_rule_test:
      - {alertname: BootlaceRolloutHalted, eval_time: 4m}
      - {alertname: BootlaceRolloutHalted, eval_time: 12m}
      - alertname: BootlaceRolloutHalted
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Failed nodes have halted the rollout of pool a.
              description: Run `kubectl bootlace status a` for the nodes and the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacerollouthalted

  # Another replica takes over on the way.
  - interval: 1m
    input_series:
      - {series: 'bootlace_pool_rolled_back{pool="a", pod="x"}', values: 1x2 stale}
      - {series: 'bootlace_pool_rolled_back{pool="a", pod="y"}', values: _x3 1x7 0x5}
      - {series: 'bootlace_pool_rolled_back{pool="b", pod="y"}', values: 0x16}
    alert_rule_test:
      - {alertname: BootlaceRolledBack, eval_time: 4m}
      - {alertname: BootlaceRolledBack, eval_time: 12m}
      - alertname: BootlaceRolledBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a rejected its image and rolled back.
              description: Run `kubectl bootlace status a` for the nodes and the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacerolledback

  # Skipping the node does not reset the clock. Pool b drains slowly, but nothing blocks it.
  - interval: 1m
    input_series:
      - {series: 'bootlace_nodes_waiting{pool="a", cause="DrainBlocked"}', values: 0x9 1x9 0x20}
      - {series: 'bootlace_nodes_waiting{pool="a", cause="Undrainable"}', values: 1x9 0x30}
      - {series: 'bootlace_nodes_waiting{pool="a", cause="Skipped"}', values: 0x19 1x14 0x5}
      - {series: 'bootlace_nodes_waiting{pool="b", cause="Drain"}', values: 1x40}
    alert_rule_test:
      - {alertname: BootlaceDrainBlocked, eval_time: 29m}
      - {alertname: BootlaceDrainBlocked, eval_time: 36m}
      - alertname: BootlaceDrainBlocked
        eval_time: 30m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a cannot drain 1 of its nodes.
              description: Run `kubectl bootlace status a` for the nodes and the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacedrainblocked

  # Pool b waits for each of two reboots.
  - interval: 1m
    input_series:
      - {series: 'bootlace_nodes_waiting{pool="a", cause="Quorum"}', values: 2x65 0x5}
      - {series: 'bootlace_nodes_waiting{pool="b", cause="Quorum"}', values: 0x25 2x20 1x20 0x5}
    alert_rule_test:
      - {alertname: BootlaceWaitingForQuorum, eval_time: 59m}
      - {alertname: BootlaceWaitingForQuorum, eval_time: 67m}
      - alertname: BootlaceWaitingForQuorum
        eval_time: 60m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a waits for a control-plane node that does not work.
              description: Run `kubectl bootlace status a` for the nodes and the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacewaitingforquorum

  # Someone's cordon fills pool a's budget. Pool b is as long in its queue, but updates a node every two hours.
  - interval: 1m
    input_series:
      - {series: 'bootlace_nodes_waiting{pool="a", cause="Budget"}', values: 5x365 0x5}
      - {series: 'bootlace_nodes{pool="a", phase="Updated"}', values: 1x370}
      - {series: 'bootlace_nodes_waiting{pool="b", cause="Budget"}', values: 5x370}
      - {series: 'bootlace_nodes{pool="b", phase="Updated"}', values: 1x120 2x120 3x130}
    alert_rule_test:
      - {alertname: BootlaceRolloutStuck, eval_time: 359m}
      - {alertname: BootlaceRolloutStuck, eval_time: 367m}
      - alertname: BootlaceRolloutStuck
        eval_time: 360m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a has nodes that wait, and has updated none for six hours.
              description: Run `kubectl bootlace status a` for the nodes and the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacerolloutstuck

  # Pool b's node is within its deadline.
  - interval: 1m
    input_series:
      - {series: 'bootlace_nodes_waiting{pool="a", cause="NodeDown"}', values: 2x10 0x5}
      - {series: 'bootlace_nodes_waiting{pool="b", cause="Reboot"}', values: 1x16}
    alert_rule_test:
      - {alertname: BootlaceNodeNotBack, eval_time: 4m}
      - {alertname: BootlaceNodeNotBack, eval_time: 12m}
      - alertname: BootlaceNodeNotBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: critical}
            exp_annotations:
              summary: Pool a has 2 of its nodes still out of service after a reboot.
              description: Run `kubectl bootlace status a` for the nodes and the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacenodenotback

  # Pool b's rotation takes a few minutes.
  - interval: 1m
    input_series:
      - {series: 'bootlace_nodes_stale_credentials{pool="a"}', values: 3x65 0x5}
      - {series: 'bootlace_nodes_stale_credentials{pool="b"}', values: 0x54 9x10 0x5}
    alert_rule_test:
      - {alertname: BootlaceCredentialsStale, eval_time: 59m}
      - {alertname: BootlaceCredentialsStale, eval_time: 67m}
      - alertname: BootlaceCredentialsStale
        eval_time: 60m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a has old registry credentials on 3 of its nodes.
              description: Run `kubectl bootlace status a` for the nodes and the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacecredentialsstale

  # The leader goes after a minute, and the standby is late to take over.
  - interval: 1m
    input_series:
      - {series: 'bootlace_controller_active{pod="x"}', values: 1 stale}
      - {series: 'bootlace_controller_active{pod="y"}', values: 0x20 1x5}
    alert_rule_test:
      - {alertname: BootlaceControllerAbsent, eval_time: 15m}
      - {alertname: BootlaceControllerAbsent, eval_time: 22m}
      - alertname: BootlaceControllerAbsent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, severity: critical}
            exp_annotations:
              summary: No Bootlace controller is at work, or Prometheus cannot scrape it.
              description: Without one, no node is updated or uncordoned. Run `kubectl bootlace doctor`.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacecontrollerabsent

  # The reason changes on the way. Pool b is halted, which has an alert of its own.
  - interval: 1m
    input_series:
      - {series: 'bootlace_pool_verdict{pool="a", verdict="Stalled", reason="TagResolutionError"}', values: 1x2 stale}
      - {series: 'bootlace_pool_verdict{pool="a", verdict="Stalled", reason="SecretError"}', values: _x3 1x7 stale}
      - {series: 'bootlace_pool_verdict{pool="b", verdict="Stalled", reason="RolloutHalted"}', values: 1x16}
    alert_rule_test:
      - {alertname: BootlacePoolStalled, eval_time: 4m}
      - {alertname: BootlacePoolStalled, eval_time: 12m}
      - alertname: BootlacePoolStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a has stalled, and needs a person.
              description: Run `kubectl bootlace status a` for the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacepoolstalled

  - interval: 1m
    input_series:
      - {series: 'bootlace_pool_verdict{pool="a", verdict="Degraded", reason="TagResolutionError"}', values: 1x16 stale}
      - {series: 'bootlace_pool_verdict{pool="b", verdict="Progressing", reason="Resolving"}', values: 1x20}
    alert_rule_test:
      - {alertname: BootlacePoolDegraded, eval_time: 14m}
      - {alertname: BootlacePoolDegraded, eval_time: 18m}
      - alertname: BootlacePoolDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a is degraded.
              description: Run `kubectl bootlace status a` for the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacepooldegraded

  # The holds began a week less ten minutes, and an hour, before the series.
  - interval: 1m
    input_series:
      - {series: 'bootlace_oldest_hold_timestamp_seconds{pool="a"}', values: -604200x12 stale}
      - {series: 'bootlace_oldest_hold_timestamp_seconds{pool="b"}', values: -3600x16}
    alert_rule_test:
      - {alertname: BootlaceHoldForgotten, eval_time: 10m}
      - {alertname: BootlaceHoldForgotten, eval_time: 14m}
      - alertname: BootlaceHoldForgotten
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a has had a node on hold for a week.
              description: Run `kubectl bootlace status a`, and `kubectl bootlace unhold` for each that can go on.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlaceholdforgotten

  - interval: 1m
    input_series:
      - {series: 'bootlace_notifications_failing{receiver="slack"}', values: 1x16 0x3}
      - {series: 'bootlace_notifications_failing{receiver="mail"}', values: 0x20}
    alert_rule_test:
      - {alertname: BootlaceNotificationsFailing, eval_time: 14m}
      - {alertname: BootlaceNotificationsFailing, eval_time: 18m}
      - alertname: BootlaceNotificationsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, receiver: slack, severity: warning}
            exp_annotations:
              summary: Bootlace cannot notify slack.
              description: Run `kubectl bootlace doctor --notify` for the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacenotificationsfailing

  - interval: 1m
    input_series:
      - {series: 'bootlace_nodes_uncleaned', values: 1x61 0x3}
    alert_rule_test:
      - {alertname: BootlaceHostNotCleaned, eval_time: 59m}
      - {alertname: BootlaceHostNotCleaned, eval_time: 63m}
      - alertname: BootlaceHostNotCleaned
        eval_time: 60m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, severity: warning}
            exp_annotations:
              summary: Hosts that have left their pool may still hold its credentials.
              description: Run `kubectl bootlace doctor` for the nodes.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacehostnotcleaned

  - interval: 1m
    input_series:
      - {series: 'bootlace_controller_failing{pod="x"}', values: 1x6 0x3}
      - {series: 'bootlace_controller_failing{pod="standby"}', values: 0x10}
    alert_rule_test:
      - {alertname: BootlaceControllerFailing, eval_time: 4m}
      - {alertname: BootlaceControllerFailing, eval_time: 8m}
      - alertname: BootlaceControllerFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, severity: critical}
            exp_annotations:
              summary: Every pass of the Bootlace controller fails.
              description: No node is updated or uncordoned. Run `kubectl bootlace doctor` for the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacecontrollerfailing
