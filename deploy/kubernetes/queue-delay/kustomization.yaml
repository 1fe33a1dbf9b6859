# Adds the queue's delay to what the autoscaler watches. The metric comes from the rule in
# deploy/monitoring/adapter.yaml. CPU use stays too, and whichever asks for more pods wins.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: HorizontalPodAutoscaler, name: ragtime}
    patch: |
      - op: add
        path: /spec/metrics/-
        value:
          type: Pods
          pods:
            metric: {name: ragtime_queue_delay_seconds}
            target: {type: AverageValue, averageValue: 50m}
      # Near full load the delay grows much faster than the load, so it overstates the need for pods.
      - op: add
        path: /spec/behavior
        value:
          scaleUp:
            policies: [{type: Percent, value: 50, periodSeconds: 60}]
