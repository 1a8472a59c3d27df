# What every installation shares. Apply one of the directories built on it, not this one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - role.yaml
  - deployment.yaml
configMapGenerator:
  # The name gets a hash of the content, so an edit restarts the daemon. It restarts no job.
  - name: flink-reconciler-defaults
    files:
      - defaults.yaml
labels:
  - pairs:
      app.kubernetes.io/name: flink-reconciler
    includeSelectors: true
images:
  - name: flink-reconciler
    newTag: 0.1.0
