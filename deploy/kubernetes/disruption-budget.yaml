apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ragtime
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ragtime}
