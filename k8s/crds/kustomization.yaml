# crds.yaml is the output of `flink-reconciler crds`. Deleting these CRDs deletes every job.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
