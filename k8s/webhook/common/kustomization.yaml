# The admission webhook, less its certificate: Secret flink-reconciler-webhook and the caBundle.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - webhook.yaml
patches:
  - path: serve.yaml
