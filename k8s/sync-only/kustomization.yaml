# The sidecar without the operate loop or its permissions, in front of Apache's operator or our own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -sync
resources:
  - ../sidecar
labels:
  - pairs:
      app.kubernetes.io/component: sync
    includeSelectors: true
configMapGenerator:
  - name: flink-reconciler-source
    behavior: merge
    literals:
      - FLINK_RECONCILER_SYNC_ONLY=true
      - FLINK_RECONCILER_LEASE_NAME=flink-reconciler-sync
patches:
  - target: {kind: Role|RoleBinding, name: flink|flink-reconciler}
    patch: &remove |
      {$patch: delete, kind: Any, metadata: {name: any}}
  - target: {kind: ServiceAccount, name: flink}
    patch: *remove
