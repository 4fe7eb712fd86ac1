# Prometheus alerts for a lake that `lake-compactor serve` keeps, or `lake-compactor maintain --metrics-file` from cron.
groups:
  - name: lake
    rules:
      - alert: LakeCompactorDown
        expr: absent(lake_compactor_up) or lake_compactor_up == 0
        for: 20m
        annotations:
          summary: The compactor is not running, or cannot reach the lake's catalog.
      - alert: LakeUpkeepNotRun
        expr: time() - lake_compactor_last_run_timestamp_seconds > 3600
        annotations:
          summary: No run of the cron job has ended for an hour.
      - alert: LakeUpkeepFailing
        expr: increase(lake_compactor_failures_total[1h]) > 0
        annotations:
          summary: A compaction or a step of upkeep has failed. Run lake-compactor report.
      - alert: LakeRepeatedConflicts
        expr: increase(lake_compactor_conflicts_total[30m]) > 0
        for: 1h
        annotations:
          summary: Compactions keep losing to other commits.
      - alert: LakeCompactionStalled
        expr: >
          sum without (schema, table) (lake_compactor_bytes_due) > 0
          and time() - lake_compactor_last_success_timestamp_seconds > 3600
        for: 30m
        annotations:
          summary: Compactions are due, and none has ended well for an hour.
      - alert: LakeHasManySmallFiles
        expr: lake_compactor_small_files > 1000
        for: 1h
        annotations:
          summary: A table has over 1,000 small files.
      - alert: LakeHasManyInlinedRows
        expr: lake_compactor_inlined_rows > 100000
        for: 1h
        annotations:
          summary: A table's inlined rows are not being flushed.
      - alert: LakeHasManySnapshots
        expr: lake_compactor_snapshots > 1000000
        for: 1h
        annotations:
          summary: The lake has over a million snapshots. Set expire_older_than, or shorten it.
      - alert: LakeReaderIsBehind
        expr: time() - (lake_compactor_oldest_pin_timestamp_seconds{lagging_reader="true"} > 0) > 3600
        for: 1h
        annotations:
          summary: A reader's pin keeps newer rows from being merged or flushed. lake-compactor report names it.
