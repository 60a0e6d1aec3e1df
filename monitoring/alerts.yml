# Prometheus rules for one lake. docs/alerts.md says what to do about each.

groups:
  - name: weir
    rules:
      - alert: WeirNotSurveyed
        expr: absent(weir_survey_timestamp_seconds) or time() - weir_survey_timestamp_seconds > 600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No janitor reports on the lake, so most other alerts are blind"

      - alert: WeirStoreUnreachable
        expr: sum by (service) (increase(weir_steps_total{outcome="outage"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.service }} cannot reach the store"

      - alert: WeirBrokerUnreachable
        expr: weir_broker_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A worker cannot reach NATS, and finds work only by its sweeps"

      - alert: WeirTaskStuck
        expr: sum by (service) (max_over_time(weir_tasks{state="stuck"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A task of the {{ $labels.service }} keeps failing"

      - alert: WeirBacklogOld
        expr: max by (dataset, service) (weir_backlog_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work on {{ $labels.dataset }} has waited over 15 minutes for the {{ $labels.service }}"

      - alert: WeirBreakerOpen
        expr: max by (dataset) (weir_breaker_open) == 1
        labels: {severity: critical}
        annotations:
          summary: "The circuit breaker holds {{ $labels.dataset }}"

      - alert: WeirDatasetStale
        expr: max by (dataset) (weir_freshness_age_seconds > weir_freshness_target_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dataset }} has had no new data for longer than its target"

      - alert: WeirManyRejects
        expr: |
          max by (dataset) (delta(weir_rows{fate="quarantined"}[1h]))
            > 0.05 * max by (dataset) (delta(weir_rows{fate="published"}[1h])) + 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Many rows of {{ $labels.dataset }} were quarantined in the last hour"

      - alert: WeirFileRefused
        expr: max by (dataset) (delta(weir_attention{kind="refused_file"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A file of {{ $labels.dataset }} was refused in the last hour"

      - alert: WeirApprovalWaiting
        expr: max by (dataset) (weir_attention{kind="approval"}) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.dataset }} waits for a person"

      - alert: WeirGoldRunFailed
        expr: max by (dataset) (weir_attention{kind="failed_run"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "The latest run of {{ $labels.dataset }} failed, and was not published"

      - alert: WeirLandingUnlistable
        expr: max by (dataset) (weir_attention{kind="unlistable"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A file in the landing of {{ $labels.dataset }} has a name that keeps it from being loaded"

      - alert: WeirDatasetUnreadable
        expr: max by (dataset) (weir_attention{kind="unreadable"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The table or the records of {{ $labels.dataset }} are damaged"

      - alert: WeirDeadLetters
        expr: max(weir_dead_letters) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Services have given up on some messages"
