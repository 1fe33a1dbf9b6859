# kubectl apply -k deploy/kubernetes
#
# Point `images` at your registry. To serve models of your own, build on the image, or mount a volume
# at /models.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - autoscaler.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - services.yaml
images:
  - name: ragtime
    newName: ragtime
    newTag: 0.1.0
