groups:
  - name: ragtime
    rules:
      - alert: RagtimeDown
        expr: up{job="ragtime"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}

      - alert: RagtimeNotReady
        expr: ragtime_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has not loaded all of its models."}

      - alert: RagtimeLoadFailed
        expr: ragtime_model_load_failed == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }} failed to load. `ragtime models` says why."}

      - alert: RagtimeOverloaded
        expr: >-
          sum(rate(ragtime_requests_total{outcome=~"RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED"}[5m]))
          / sum(rate(ragtime_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $value | humanizePercentage }} of requests are refused or too late."}

      - alert: RagtimeSlowQueue
        expr: >-
          histogram_quantile(0.99, sum by (model, le) (rate(ragtime_queue_seconds_bucket{model!=""}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Requests for {{ $labels.model }} wait for more than a second."}
