apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: flink-reconciler-webhook
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: flink-reconciler-webhook
spec:
  secretName: flink-reconciler-webhook
  commonName: flink-reconciler-webhook
  dnsNames:
    - flink-reconciler-webhook.flink-reconciler.svc
  issuerRef:
    name: flink-reconciler-webhook
