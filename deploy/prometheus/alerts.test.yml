# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="spamd",instance="well"}', values: 1x1500}
      - {series: 'up{job="spamd",instance="ill"}', values: 1x1440 0x60}
      - {series: 'spamd_messages_total{instance="well",action="passed"}', values: 0+100x1500}
      - {series: 'spamd_messages_total{instance="ill",action="deferred"}', values: 0+100x1500}
      - {series: 'spamd_next_hop_failures_total{instance="well"}', values: 0+1x1500}
      - {series: 'spamd_next_hop_failures_total{instance="ill"}', values: 0+50x1500}
      - {series: 'spamd_trained{instance="well"}', values: 1x1500}
      - {series: 'spamd_trained{instance="ill"}', values: 0x1500}
      - {series: 'spamd_corrections_total{instance="well"}', values: 0+1x1500}
      - {series: 'spamd_corrections_total{instance="ill"}', values: 0x1440 0+1x60}
      - {series: 'spamd_log_events_dropped_total{instance="well"}', values: 5x1500}
      - {series: 'spamd_log_events_dropped_total{instance="ill"}', values: 0+1x1500}
      - {series: 'spamd_ledger_behind_seconds{instance="well"}', values: 1x1500}
      - {series: 'spamd_ledger_behind_seconds{instance="ill"}', values: 0+60x1500}
      - {series: 'spamd_problems{instance="well"}', values: 0x1500}
      - {series: 'spamd_problems{instance="ill"}', values: 1x1500}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 1490m
        exp_samples:
          - {labels: '{instance="ill"}', value: 7}
