# For `promtool test rules`: a healthy lake fires no alert, and a sick one fires them all.

rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: weir_survey_timestamp_seconds, values: 0+60x300}
      - {series: 'weir_steps_total{service="validator", outcome="outage"}', values: 0 3+0x299}
      - {series: weir_broker_up, values: 1+0x300}
      - {series: 'weir_tasks{service="validator", state="stuck"}', values: 0+0x300}
      - {series: 'weir_backlog_age_seconds{dataset="a.b", service="validator"}', values: 20+0x300}
      - {series: 'weir_breaker_open{dataset="a.b"}', values: 0+0x300}
      - {series: 'weir_freshness_age_seconds{dataset="a.b"}', values: 600+0x300}
      - {series: 'weir_freshness_target_seconds{dataset="a.b"}', values: 3600+0x300}
      - {series: 'weir_rows{dataset="a.b", fate="published"}', values: 0+1000x300}
      - {series: 'weir_rows{dataset="a.b", fate="quarantined"}', values: 0+20x300}
      - {series: 'weir_attention{dataset="a.b", kind="refused_file"}', values: 4+0x300}
      - {series: 'weir_attention{dataset="a.b", kind="approval"}', values: 0+0x270 1+0x29}
      - {series: weir_dead_letters, values: 0+0x300}
    promql_expr_test:
      - expr: count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[5h]))
        eval_time: 5h
        exp_samples: []

  - interval: 1m
    input_series:
      - {series: weir_survey_timestamp_seconds, values: 0+0x300}
      - {series: 'weir_steps_total{service="validator", outcome="outage"}', values: 0+4x300}
      - {series: weir_broker_up, values: 0+0x300}
      - {series: 'weir_tasks{service="validator", state="stuck"}', values: 1+0x300}
      - {series: 'weir_backlog_age_seconds{dataset="a.b", service="validator"}', values: 0+60x300}
      - {series: 'weir_breaker_open{dataset="a.b"}', values: 1+0x300}
      - {series: 'weir_freshness_age_seconds{dataset="a.b"}', values: 0+60x300}
      - {series: 'weir_freshness_target_seconds{dataset="a.b"}', values: 3600+0x300}
      - {series: 'weir_rows{dataset="a.b", fate="published"}', values: 0+1000x300}
      - {series: 'weir_rows{dataset="a.b", fate="quarantined"}', values: 0+100x300}
      - {series: 'weir_attention{dataset="a.b", kind="refused_file"}', values: 0+0x270 1+0x29}
      - {series: 'weir_attention{dataset="a.b", kind="approval"}', values: 1+0x300}
      - {series: 'weir_attention{dataset="a.b", kind="failed_run"}', values: 1+0x300}
      - {series: 'weir_attention{dataset="a.b", kind="unlistable"}', values: 1+0x300}
      - {series: 'weir_attention{dataset="a.c", kind="unreadable"}', values: 1+0x300}
      - {series: weir_dead_letters, values: 2+0x300}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples:
          - {labels: '{alertname="WeirNotSurveyed"}', value: 1}
          - {labels: '{alertname="WeirStoreUnreachable"}', value: 1}
          - {labels: '{alertname="WeirBrokerUnreachable"}', value: 1}
          - {labels: '{alertname="WeirTaskStuck"}', value: 1}
          - {labels: '{alertname="WeirBacklogOld"}', value: 1}
          - {labels: '{alertname="WeirBreakerOpen"}', value: 1}
          - {labels: '{alertname="WeirDatasetStale"}', value: 1}
          - {labels: '{alertname="WeirManyRejects"}', value: 1}
          - {labels: '{alertname="WeirFileRefused"}', value: 1}
          - {labels: '{alertname="WeirApprovalWaiting"}', value: 1}
          - {labels: '{alertname="WeirGoldRunFailed"}', value: 1}
          - {labels: '{alertname="WeirLandingUnlistable"}', value: 1}
          - {labels: '{alertname="WeirDatasetUnreadable"}', value: 1}
          - {labels: '{alertname="WeirDeadLetters"}', value: 1}
