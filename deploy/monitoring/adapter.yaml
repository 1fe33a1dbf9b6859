# Values for the Helm chart of the Prometheus adapter. They give Kubernetes each pod's mean queue
# delay, on which deploy/kubernetes/queue-delay scales. Prometheus must label what it scrapes with
# `namespace` and `pod`.
rules:
  custom:
    - seriesQuery: ragtime_queue_seconds_count{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: ^ragtime_queue_seconds_count$, as: ragtime_queue_delay_seconds}
      # Without the lower bound, an idle pod's delay would be 0 / 0.
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(ragtime_queue_seconds_sum{<<.LabelMatchers>>}[2m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(ragtime_queue_seconds_count{<<.LabelMatchers>>}[2m])), 1e-9)
