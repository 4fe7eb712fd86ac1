# For `promtool test rules`: which of the example alerts fire on a healthy lake, and on one in trouble.
rule_files: [../examples/alerts.yml]
evaluation_interval: 5m

tests:
  - name: one conflict and an old plain pin on a healthy lake are no alert
    interval: 5m
    input_series:
      - { series: 'lake_compactor_up{lake="shop"}', values: 1x36 }
      - { series: 'lake_compactor_last_run_timestamp_seconds{lake="shop"}', values: 0+300x36 }
      - { series: 'lake_compactor_last_success_timestamp_seconds{lake="shop"}', values: 0+300x36 }
      - { series: 'lake_compactor_failures_total{lake="shop"}', values: 3x36 }
      - { series: 'lake_compactor_conflicts_total{lake="shop"}', values: 0x20 1x15 }
      - { series: 'lake_compactor_oldest_pin_timestamp_seconds{lake="shop",lagging_reader="true"}', values: 0x36 }
      - { series: 'lake_compactor_oldest_pin_timestamp_seconds{lake="shop",lagging_reader="false"}', values: 1x36 }
      - { series: 'lake_compactor_bytes_due{lake="shop",schema="main",table="t"}', values: 5x36 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h, exp_samples: [] }

  - name: each trouble has its alert
    interval: 5m
    input_series:
      - { series: 'lake_compactor_up{lake="shop"}', values: 0x36 }
      - { series: 'lake_compactor_last_run_timestamp_seconds{lake="shop"}', values: 0x36 }
      - { series: 'lake_compactor_last_success_timestamp_seconds{lake="shop"}', values: 0x36 }
      - { series: 'lake_compactor_failures_total{lake="shop"}', values: 0+1x36 }
      - { series: 'lake_compactor_conflicts_total{lake="shop"}', values: 0+1x36 }
      - { series: 'lake_compactor_snapshots{lake="shop"}', values: 2000000x36 }
      - { series: 'lake_compactor_oldest_pin_timestamp_seconds{lake="shop",lagging_reader="true"}', values: 1x36 }
      - { series: 'lake_compactor_bytes_due{lake="shop",schema="main",table="t"}', values: 5x36 }
      - { series: 'lake_compactor_small_files{lake="shop",schema="main",table="t"}', values: 2000x36 }
      - { series: 'lake_compactor_inlined_rows{lake="shop",schema="main",table="t"}', values: 200000x36 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - { labels: '{alertname="LakeCompactorDown"}', value: 1 }
          - { labels: '{alertname="LakeUpkeepNotRun"}', value: 1 }
          - { labels: '{alertname="LakeUpkeepFailing"}', value: 1 }
          - { labels: '{alertname="LakeRepeatedConflicts"}', value: 1 }
          - { labels: '{alertname="LakeCompactionStalled"}', value: 1 }
          - { labels: '{alertname="LakeHasManySmallFiles"}', value: 1 }
          - { labels: '{alertname="LakeHasManyInlinedRows"}', value: 1 }
          - { labels: '{alertname="LakeHasManySnapshots"}', value: 1 }
          - { labels: '{alertname="LakeReaderIsBehind"}', value: 1 }
