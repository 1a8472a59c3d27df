apiVersion: v1
kind: Service
metadata:
  name: flink-reconciler-webhook
spec:
  selector:
    app.kubernetes.io/name: flink-reconciler
    app.kubernetes.io/component: operator
  ports:
    - name: https
      port: 443
      targetPort: webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: flink-reconciler
webhooks:
  - name: validate.flink-reconciler.flink.apache.org
    admissionReviewVersions: [v1]
    sideEffects: None
    # The operate loop makes the same checks, so an outage need not block edits or a finalizer's removal.
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: flink-reconciler-webhook
        namespace: flink-reconciler
        path: /validate
    rules:
      - apiGroups: [flink.apache.org]
        apiVersions: [v1beta1]
        operations: [CREATE, UPDATE]
        resources:
          - flinkdeployments
          - flinksessionjobs
          - flinkminiclusters
          - flinkbluegreendeployments
          - flinkstatesnapshots
