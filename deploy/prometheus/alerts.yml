# Each alert has a test in alerts.test.yml, and a section of its name in docs/operations.md.
groups:
  - name: headrace
    rules:
      - alert: HeadraceDaemonDown
        expr: up{job=~"headrace-.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer"
          runbook: docs/operations.md#headracedaemondown

      - alert: HeadraceBackendDown
        expr: headrace_backend_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}{{ $labels.job }} cannot use {{ $labels.backend }}"
          runbook: docs/operations.md#headracebackenddown

      - alert: HeadraceNeedsAttention
        expr: headrace_needs_attention == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}{{ $labels.job }} needs a person: {{ $labels.concern }}"
          runbook: docs/operations.md#headraceneedsattention

      # Markers are no backlog here: those with no parent stay for good.
      - alert: HeadraceStalled
        expr: |
          sum by (job, instance, route) (
            {__name__=~"headrace_(spool_messages|bytes_behind|changes_pending|sweep_running)"}
          ) > 0
          unless on (job, instance, route) (
            time() - headrace_last_success_timestamp_seconds < 300
            or increase(headrace_records_written_total[5m]) > 0
            or increase(headrace_records_skipped_total[5m]) > 0
            or increase(headrace_records_rejected_total[5m]) > 0
            or increase(headrace_records_deleted_total[5m]) > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}{{ $labels.job }} has work waiting and makes no progress"
          runbook: docs/operations.md#headracestalled

      - alert: HeadraceSpoolFilling
        expr: |
          (headrace_spool_limit_bytes - headrace_spool_bytes) / (deriv(headrace_spool_bytes[10m]) > 0)
            < 6 * 3600
          and headrace_spool_full == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}The spool of {{ $labels.instance }} will be full in {{ $value | humanizeDuration }}"
          runbook: docs/operations.md#headracespoolfilling

      # The writer reconnects whenever a little room appears, so the gauge may flicker.
      - alert: HeadraceSpoolFull
        expr: max_over_time(headrace_spool_full[5m]) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}The spool of {{ $labels.instance }} is full, and the broker has to queue"
          runbook: docs/operations.md#headracespoolfull

      - alert: HeadraceRejectRatio
        expr: |
          sum without (reason) (rate(headrace_records_rejected_total[15m]))
          / (
            sum without (reason) (rate(headrace_records_rejected_total[15m]))
            + rate(headrace_records_written_total[15m])
          ) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its records"
          runbook: docs/operations.md#headracerejectratio

      # Either nothing has come from the host, or its backlog takes long at the present speed.
      - alert: HeadraceHarvestLag
        expr: |
          time() - headrace_host_last_success_timestamp_seconds > 900
          or headrace_bytes_behind / rate(headrace_bytes_read_total[15m]) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}The logs of {{ $labels.host }} are over 15 minutes behind"
          runbook: docs/operations.md#headraceharvestlag

      - alert: HeadraceFilesUnreadable
        expr: headrace_files_unreadable > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}{{ $value }} files or folders on {{ $labels.host }} cannot be read"
          runbook: docs/operations.md#headracefilesunreadable

      - alert: HeadraceLostAtSource
        expr: |
          increase(headrace_mqtt_sessions_lost_total[1h]) > 0
          or increase(headrace_bytes_vanished_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}A source dropped data before {{ $labels.job }} could take it"
          runbook: docs/operations.md#headracelostatsource

      - alert: HeadraceSparkplugGap
        expr: increase(headrace_sparkplug_gaps_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}{{ $labels.instance }} missed messages of a Sparkplug node"
          runbook: docs/operations.md#headracesparkpluggap

      - alert: HeadraceMarkersReturning
        expr: increase(headrace_markers_returned_total[30m]) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}Another writer keeps putting back markers that {{ $labels.instance }} filled"
          runbook: docs/operations.md#headracemarkersreturning

      - alert: HeadraceThrottled
        expr: rate(headrace_throttled_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.route }}Route {{ . }}: {{ end }}The search cluster keeps answering {{ $labels.instance }} with 429"
          runbook: docs/operations.md#headracethrottled
