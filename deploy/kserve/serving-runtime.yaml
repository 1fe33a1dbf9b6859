# Knative routes to only one port of a pod, so this runtime is for gRPC, and ragtime-http for HTTP.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: ragtime
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8002"
  supportedModelFormats:
    - {name: onnx, version: "1"}
  protocolVersions: [grpc-v2]
  containers:
    - name: kserve-container
      image: ragtime
      imagePullPolicy: IfNotPresent
      # A Triton repository's models keep their names. For a lone model.onnx, give the
      # InferenceService the variable RAGTIME_MODELS=NAME=/mnt/models.
      env:
        - {name: RAGTIME_MODELS, value: /mnt/models}
      # For an oci:// model, KServe sets MODEL_INIT_MODE, and a container that starts after this one
      # makes /mnt/models.
      command:
        - sh
        - -c
        - |
          while [ "$MODEL_INIT_MODE" = async ] && [ ! -e /mnt/models ]; do sleep 0.1; done
          exec ragtime-server "$@"
        - sh
      args: [--grpc-port=9000, --http-port=8080]
      ports:
        - {name: h2c, containerPort: 9000, protocol: TCP}
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        readOnlyRootFilesystem: true
        runAsNonRoot: true
