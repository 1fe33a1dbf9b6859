apiVersion: apps/v1
kind: Deployment
metadata:
  name: ragtime
  labels: {app.kubernetes.io/name: ragtime}
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: ragtime}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ragtime}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      # Longer than the grace period and the drain together.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # A Service named ragtime-grpc would otherwise set RAGTIME_GRPC_PORT to a URL.
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ragtime}
      containers:
        - name: ragtime
          image: ragtime
          imagePullPolicy: IfNotPresent
          env:
            # Clients look for new replicas only when a connection ends.
            - {name: RAGTIME_MAX_CONNECTION_SECONDS, value: "60"}
            - {name: RAGTIME_GRACE_SECONDS, value: "10"}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
            - {name: probes, containerPort: 8003}
          # Liveness holds while models load, so there is no need for a startup probe.
          livenessProbe:
            grpc: {port: 8003, service: liveness}
            periodSeconds: 10
          readinessProbe:
            grpc: {port: 8003, service: readiness}
            periodSeconds: 2
          resources:
            # The server stays within the memory limit. It takes its number of threads from the CPU
            # limit, or uses every core if there is none.
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
