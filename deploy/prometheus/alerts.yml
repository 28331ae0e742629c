groups:
  - name: spamd
    rules:
      - alert: SpamdDown
        expr: up{job="spamd"} == 0 or spamd_workers == 0
        for: 2m
        annotations:
          summary: spamd accepts no mail. Senders are being told to try later.
      - alert: SpamdNextHopFailing
        expr: >-
          sum by (instance) (rate(spamd_next_hop_failures_total[5m]))
          > 0.1 * sum by (instance) (rate(spamd_messages_total[5m]))
        for: 5m
        annotations:
          summary: Over a tenth of mail is deferred because of the next hop. Run spamd doctor.
      - alert: SpamdUntrained
        expr: spamd_trained == 0
        for: 15m
        annotations:
          summary: All mail passes unjudged. spamd status says what training is missing.
      - alert: SpamdCorrectionsRising
        expr: >-
          increase(spamd_corrections_total[1h]) > 10
          and rate(spamd_corrections_total[1h]) > 3 * rate(spamd_corrections_total[1d])
        for: 10m
        annotations:
          summary: Users report far more mistakes than usual. Look for a bad batch with spamd rollback --dry-run.
      - alert: SpamdLogEventsDropped
        expr: increase(spamd_log_events_dropped_total[10m]) > 0
        annotations:
          summary: The reader of the log is not keeping up. Mail is not affected.
      - alert: SpamdUnhealthy
        expr: spamd_problems > 0
        for: 10m
        annotations:
          summary: Mail is passing unscored, or corrections are not being learned. spamd status says which.
      - alert: SpamdNotLearning
        expr: spamd_ledger_failing > 0 or spamd_ledger_behind_seconds > 60
        for: 5m
        annotations:
          summary: The ledger is out of reach. Mail flows on the last model, and corrections wait.
