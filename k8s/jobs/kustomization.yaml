# The service account of Flink's own pods. Apply it with -n to each namespace that runs jobs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
