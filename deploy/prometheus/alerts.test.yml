# promtool test rules deploy/prometheus/alerts.test.yml
# One sample a minute. `5+2x3` is 5 7 9 11, and the clock starts at 0.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a daemon that stays away fires, and a restart does not
    interval: 1m
    input_series:
      - series: 'up{job="headrace-writer", instance="w"}'
        values: 1 0+0x10
      - series: 'up{job="headrace-harvester", instance="h"}'
        values: 1 0 1+0x10
    alert_rule_test:
      - eval_time: 2m
        alertname: HeadraceDaemonDown
        exp_alerts: []
      - eval_time: 4m
        alertname: HeadraceDaemonDown
        exp_alerts:
          - exp_labels: {severity: critical, job: headrace-writer, instance: w}
            exp_annotations:
              summary: headrace-writer at w does not answer
              runbook: docs/operations.md#headracedaemondown

  - name: a back end that stays away is named
    interval: 1m
    input_series:
      - series: 'headrace_backend_up{job="headrace-writer", instance="w", backend="database"}'
        values: 1 0+0x5 1+0x5
      - series: 'headrace_backend_up{job="headrace-writer", instance="w", backend="mqtt"}'
        values: 1 0 1+0x10
    alert_rule_test:
      - eval_time: 4m
        alertname: HeadraceBackendDown
        exp_alerts:
          - exp_labels: {severity: critical, job: headrace-writer, instance: w, backend: database}
            exp_annotations:
              summary: headrace-writer cannot use database
              runbook: docs/operations.md#headracebackenddown
      - eval_time: 8m
        alertname: HeadraceBackendDown
        exp_alerts: []

  - name: what only a person can settle fires at once, by its name
    interval: 1m
    input_series:
      - series: 'headrace_needs_attention{job="headrace-enricher", instance="e", concern="held_deletes"}'
        values: 0 1 1 0
      - series: 'headrace_needs_attention{job="headrace-enricher", instance="e", concern="lost_state"}'
        values: 0+0x3
    alert_rule_test:
      - eval_time: 1m
        alertname: HeadraceNeedsAttention
        exp_alerts:
          - exp_labels: {severity: critical, job: headrace-enricher, instance: e, concern: held_deletes}
            exp_annotations:
              summary: "headrace-enricher needs a person: held_deletes"
              runbook: docs/operations.md#headraceneedsattention
      - eval_time: 3m
        alertname: HeadraceNeedsAttention
        exp_alerts: []

  - name: a route that stalls is named, though another makes progress
    interval: 1m
    input_series:
      - series: 'headrace_spool_messages{job="headrace-writer", instance="w", route="stuck"}'
        values: 5+0x15
      - series: 'headrace_spool_messages{job="headrace-writer", instance="w", route="busy"}'
        values: 5+0x15
      - series: 'headrace_records_written_total{job="headrace-writer", instance="w", route="busy"}'
        values: 0+10x15
    alert_rule_test:
      - eval_time: 12m
        alertname: HeadraceStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: headrace-writer, instance: w, route: stuck}
            exp_annotations:
              summary: "Route stuck: headrace-writer has work waiting and makes no progress"
              runbook: docs/operations.md#headracestalled

  - name: work that waits without progress is a stall in each daemon
    interval: 1m
    input_series:
      - series: 'headrace_spool_messages{job="headrace-writer", instance="w"}'
        values: 100+100x20
      - series: 'headrace_last_success_timestamp_seconds{job="headrace-writer", instance="w"}'
        values: 0+0x20
      - series: 'headrace_records_written_total{job="headrace-writer", instance="w"}'
        values: 7+0x20
      - series: 'headrace_bytes_behind{job="headrace-harvester", instance="h", host="a"}'
        values: 500+0x20
      - series: 'headrace_bytes_behind{job="headrace-harvester", instance="h", host="b"}'
        values: 0+0x20
      - series: 'headrace_last_success_timestamp_seconds{job="headrace-harvester", instance="h"}'
        values: 0+0x20
      - series: 'headrace_sweep_running{job="headrace-enricher", instance="e"}'
        values: 1+0x20
      - series: 'headrace_changes_pending{job="headrace-enricher", instance="e"}'
        values: 0+0x20
      - series: 'headrace_last_success_timestamp_seconds{job="headrace-enricher", instance="e"}'
        values: 0+0x20
    alert_rule_test:
      - eval_time: 9m
        alertname: HeadraceStalled
        exp_alerts: []
      - eval_time: 11m
        alertname: HeadraceStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: headrace-writer, instance: w}
            exp_annotations:
              summary: headrace-writer has work waiting and makes no progress
              runbook: docs/operations.md#headracestalled
          - exp_labels: {severity: critical, job: headrace-harvester, instance: h}
            exp_annotations:
              summary: headrace-harvester has work waiting and makes no progress
              runbook: docs/operations.md#headracestalled
          - exp_labels: {severity: critical, job: headrace-enricher, instance: e}
            exp_annotations:
              summary: headrace-enricher has work waiting and makes no progress
              runbook: docs/operations.md#headracestalled

  - name: an idle writer, a busy harvester and a long sweep are not stalled
    interval: 1m
    input_series:
      - series: 'headrace_spool_messages{job="headrace-writer", instance="w"}'
        values: 0+0x20
      - series: 'headrace_last_success_timestamp_seconds{job="headrace-writer", instance="w"}'
        values: 0+0x20
      - series: 'headrace_bytes_behind{job="headrace-harvester", instance="h", host="a"}'
        values: 500+0x20
      - series: 'headrace_last_success_timestamp_seconds{job="headrace-harvester", instance="h"}'
        values: 0+60x20
      - series: 'headrace_sweep_running{job="headrace-enricher", instance="e"}'
        values: 1+0x20
      - series: 'headrace_last_success_timestamp_seconds{job="headrace-enricher", instance="e"}'
        values: 0+0x20
      - series: 'headrace_records_skipped_total{job="headrace-enricher", instance="e", reason="orphan"}'
        values: 0+1000x20
    alert_rule_test:
      - eval_time: 20m
        alertname: HeadraceStalled
        exp_alerts: []

  - name: a filling spool gives the time left, then is full
    interval: 1m
    input_series:
      - series: 'headrace_spool_limit_bytes{job="headrace-writer", instance="w"}'
        values: 4800+0x90
      - series: 'headrace_spool_bytes{job="headrace-writer", instance="w"}'
        values: 0+60x80 4800+0x10
      - series: 'headrace_spool_full{job="headrace-writer", instance="w"}'
        values: 0+0x79 1 0 1 0+0x8
    alert_rule_test:
      - eval_time: 20m
        alertname: HeadraceSpoolFilling
        exp_alerts:
          - exp_labels: {severity: warning, job: headrace-writer, instance: w}
            exp_annotations:
              summary: The spool of w will be full in 1h 0m 0s
              runbook: docs/operations.md#headracespoolfilling
      - eval_time: 20m
        alertname: HeadraceSpoolFull
        exp_alerts: []
      - eval_time: 80m
        alertname: HeadraceSpoolFilling
        exp_alerts: []
      - eval_time: 81m
        alertname: HeadraceSpoolFull
        exp_alerts:
          - exp_labels: {severity: critical, job: headrace-writer, instance: w}
            exp_annotations:
              summary: The spool of w is full, and the broker has to queue
              runbook: docs/operations.md#headracespoolfull
      - eval_time: 90m
        alertname: HeadraceSpoolFull
        exp_alerts: []

  - name: a spool that drains is not filling
    interval: 1m
    input_series:
      - series: 'headrace_spool_limit_bytes{job="headrace-writer", instance="w"}'
        values: 4800+0x20
      - series: 'headrace_spool_bytes{job="headrace-writer", instance="w"}'
        values: 4000-60x20
      - series: 'headrace_spool_full{job="headrace-writer", instance="w"}'
        values: 0+0x20
    alert_rule_test:
      - eval_time: 20m
        alertname: HeadraceSpoolFilling
        exp_alerts: []

  - name: rejects of all reasons count together, and a few are tolerated
    interval: 1m
    input_series:
      - series: 'headrace_records_written_total{job="headrace-writer", instance="w"}'
        values: 0+900x30
      - series: 'headrace_records_rejected_total{job="headrace-writer", instance="w", reason="empty"}'
        values: 0+60x30
      - series: 'headrace_records_rejected_total{job="headrace-writer", instance="w", reason="too_large"}'
        values: 0+40x30
      - series: 'headrace_records_written_total{job="headrace-harvester", instance="h"}'
        values: 0+1000x30
      - series: 'headrace_records_rejected_total{job="headrace-harvester", instance="h", reason="too_large"}'
        values: 0+1x30
      - series: 'headrace_records_written_total{job="headrace-enricher", instance="e"}'
        values: 0+0x30
      - series: 'headrace_records_rejected_total{job="headrace-enricher", instance="e", reason="refused"}'
        values: 0+0x30
    alert_rule_test:
      - eval_time: 30m
        alertname: HeadraceRejectRatio
        exp_alerts:
          - exp_labels: {severity: warning, job: headrace-writer, instance: w}
            exp_annotations:
              summary: headrace-writer rejects 10% of its records
              runbook: docs/operations.md#headracerejectratio

  - name: a silent host and a slow one lag, and a current one does not
    interval: 1m
    input_series:
      - series: 'headrace_host_last_success_timestamp_seconds{job="headrace-harvester", instance="h", host="a"}'
        values: 0+0x30
      - series: 'headrace_host_last_success_timestamp_seconds{job="headrace-harvester", instance="h", host="b"}'
        values: 0+60x30
      - series: 'headrace_bytes_behind{job="headrace-harvester", instance="h", host="b"}'
        values: 0+6000x30
      - series: 'headrace_bytes_read_total{job="headrace-harvester", instance="h", host="b"}'
        values: 0+600x30
      - series: 'headrace_host_last_success_timestamp_seconds{job="headrace-harvester", instance="h", host="c"}'
        values: 0+60x30
      - series: 'headrace_bytes_behind{job="headrace-harvester", instance="h", host="c"}'
        values: 0+0x30
      - series: 'headrace_bytes_read_total{job="headrace-harvester", instance="h", host="c"}'
        values: 0+0x30
    alert_rule_test:
      - eval_time: 30m
        alertname: HeadraceHarvestLag
        exp_alerts:
          - exp_labels: {severity: warning, job: headrace-harvester, instance: h, host: a}
            exp_annotations:
              summary: The logs of a are over 15 minutes behind
              runbook: docs/operations.md#headraceharvestlag
          - exp_labels: {severity: warning, job: headrace-harvester, instance: h, host: b}
            exp_annotations:
              summary: The logs of b are over 15 minutes behind
              runbook: docs/operations.md#headraceharvestlag

  - name: files that stay unreadable fire
    interval: 1m
    input_series:
      - series: 'headrace_files_unreadable{job="headrace-harvester", instance="h", host="a"}'
        values: 2+0x20
      - series: 'headrace_files_unreadable{job="headrace-harvester", instance="h", host="b"}'
        values: 1 1 0+0x20
    alert_rule_test:
      - eval_time: 16m
        alertname: HeadraceFilesUnreadable
        exp_alerts:
          - exp_labels: {severity: warning, job: headrace-harvester, instance: h, host: a}
            exp_annotations:
              summary: 2 files or folders on a cannot be read
              runbook: docs/operations.md#headracefilesunreadable

  - name: a lost session and vanished bytes fire at once
    interval: 1m
    input_series:
      - series: 'headrace_mqtt_sessions_lost_total{job="headrace-writer", instance="w"}'
        values: 0 0 1+0x70
      - series: 'headrace_bytes_vanished_total{job="headrace-harvester", instance="h", host="a"}'
        values: 0 0 900+0x70
    alert_rule_test:
      - eval_time: 3m
        alertname: HeadraceLostAtSource
        exp_alerts:
          - exp_labels: {severity: warning, job: headrace-writer, instance: w}
            exp_annotations:
              summary: A source dropped data before headrace-writer could take it
              runbook: docs/operations.md#headracelostatsource
          - exp_labels: {severity: warning, job: headrace-harvester, instance: h, host: a}
            exp_annotations:
              summary: A source dropped data before headrace-harvester could take it
              runbook: docs/operations.md#headracelostatsource
      - eval_time: 70m
        alertname: HeadraceLostAtSource
        exp_alerts: []

  - name: a gap in Sparkplug's seq fires at once, and ends after a quarter of an hour
    interval: 1m
    input_series:
      - series: 'headrace_sparkplug_gaps_total{job="headrace-writer", instance="w", route="plant"}'
        values: 0 0 1+0x30
    alert_rule_test:
      - eval_time: 1m
        alertname: HeadraceSparkplugGap
        exp_alerts: []
      - eval_time: 3m
        alertname: HeadraceSparkplugGap
        exp_alerts:
          - exp_labels: {severity: warning, job: headrace-writer, instance: w, route: plant}
            exp_annotations:
              summary: "Route plant: w missed messages of a Sparkplug node"
              runbook: docs/operations.md#headracesparkpluggap
      - eval_time: 20m
        alertname: HeadraceSparkplugGap
        exp_alerts: []

  - name: markers that keep returning fire
    interval: 1m
    input_series:
      - series: 'headrace_markers_returned_total{job="headrace-enricher", instance="e"}'
        values: 0+5x60
    alert_rule_test:
      - eval_time: 50m
        alertname: HeadraceMarkersReturning
        exp_alerts:
          - exp_labels: {severity: warning, job: headrace-enricher, instance: e}
            exp_annotations:
              summary: Another writer keeps putting back markers that e filled
              runbook: docs/operations.md#headracemarkersreturning

  - name: one reload of the index does not
    interval: 1m
    input_series:
      - series: 'headrace_markers_returned_total{job="headrace-enricher", instance="e"}'
        values: 0 5000+0x60
    alert_rule_test:
      - eval_time: 20m
        alertname: HeadraceMarkersReturning
        exp_alerts: []
      - eval_time: 50m
        alertname: HeadraceMarkersReturning
        exp_alerts: []

  - name: 429s fire when they last, and a burst does not
    interval: 1m
    input_series:
      - series: 'headrace_throttled_total{job="headrace-enricher", instance="e"}'
        values: 0 50+0x19 51+3x30
    alert_rule_test:
      - eval_time: 18m
        alertname: HeadraceThrottled
        exp_alerts: []
      - eval_time: 40m
        alertname: HeadraceThrottled
        exp_alerts:
          - exp_labels: {severity: warning, job: headrace-enricher, instance: e}
            exp_annotations:
              summary: The search cluster keeps answering e with 429
              runbook: docs/operations.md#headracethrottled
