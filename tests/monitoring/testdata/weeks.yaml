# As alerts.yaml, for the alerts that take weeks. A step of a minute would make this slow.
rule_files: [rules.yaml]
evaluation_interval: 30m
tests:
  # No controller runs for half an hour on the way.
  - interval: 30m
    input_series:
      - {series: 'bootlace_pool_paused{pool="a"}', values: 1x99 stale 1x236 0x2}
    alert_rule_test:
      - {alertname: BootlacePauseForgotten, eval_time: 167h59m}
      - {alertname: BootlacePauseForgotten, eval_time: 170h}
      - alertname: BootlacePauseForgotten
        eval_time: 168h
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a has been paused for a week.
              description: Run `kubectl bootlace resume a` once it can go on.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacepauseforgotten

  - interval: 30m
    input_series:
      - {series: 'bootlace_pool_awaiting_approval{pool="a"}', values: 1x337 0x2}
    alert_rule_test:
      - {alertname: BootlaceApprovalForgotten, eval_time: 167h59m}
      - {alertname: BootlaceApprovalForgotten, eval_time: 170h}
      - alertname: BootlaceApprovalForgotten
        eval_time: 168h
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a has awaited approval for a week.
              description: Run `kubectl bootlace status a` for the digest.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlaceapprovalforgotten

  # Pool b catches up once.
  - interval: 30m
    input_series:
      - {series: 'bootlace_nodes_behind{pool="a"}', values: 1x673 0x2}
      - {series: 'bootlace_nodes_behind{pool="b"}', values: 3x300 0 3x374}
    alert_rule_test:
      - {alertname: BootlaceNodeBehind, eval_time: 335h59m}
      - {alertname: BootlaceNodeBehind, eval_time: 338h}
      - alertname: BootlaceNodeBehind
        eval_time: 336h
        exp_alerts:
          - exp_labels: {namespace: bootlace-system, pool: a, severity: warning}
            exp_annotations:
              summary: Pool a has had nodes behind its target for two weeks.
              description: Run `kubectl bootlace status a` for the cause.
              runbook_url: https://git.example/docs/troubleshooting.md#bootlacenodebehind
