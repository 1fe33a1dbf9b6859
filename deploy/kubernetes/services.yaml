# This one spreads connections, which is enough for many small clients, or behind a mesh.
apiVersion: v1
kind: Service
metadata:
  name: ragtime
  labels: {app.kubernetes.io/name: ragtime}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {app.kubernetes.io/name: ragtime}
  ports:
    - {name: http, port: 8000, appProtocol: http}
    - {name: grpc, port: 8001, appProtocol: grpc}
---
# This one resolves to every ready pod, for clients that spread their calls themselves.
apiVersion: v1
kind: Service
metadata:
  name: ragtime-replicas
  labels: {app.kubernetes.io/name: ragtime}
spec:
  ipFamilyPolicy: PreferDualStack
  clusterIP: None
  selector: {app.kubernetes.io/name: ragtime}
  ports:
    - {name: http, port: 8000, appProtocol: http}
    - {name: grpc, port: 8001, appProtocol: grpc}
    - {name: metrics, port: 8002, appProtocol: http}
