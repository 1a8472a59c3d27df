# The operator for the one namespace that it runs in. Nothing here is cluster-wide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ../jobs
patches:
  - path: own-namespace.yaml
