# kubectl apply -k deploy/kubernetes
#
# Point `images` at your registry and tag. To serve models of your own, build on the image, or mount a
# volume at /models.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - autoscaler.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - services.yaml
# With the Prometheus adapter in the cluster, this also scales on the time that requests wait.
# components: [queue-delay]
images:
  - name: ragtime
    newName: ragtime
    newTag: latest
