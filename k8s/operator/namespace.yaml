apiVersion: v1
kind: Namespace
metadata:
  name: flink-reconciler
  labels:
    pod-security.kubernetes.io/enforce: restricted
