# The operator with its webhook. Put tls.crt, tls.key and ca.crt beside this file first.
# The certificate must be valid for flink-reconciler-webhook.flink-reconciler.svc.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flink-reconciler
resources:
  - ../../operator
components:
  - ../common
secretGenerator:
  - name: flink-reconciler-webhook
    type: kubernetes.io/tls
    files: [tls.crt, tls.key, ca.crt]
    # The daemon picks up a renewed certificate without a restart.
    options: {disableNameSuffixHash: true}
replacements:
  - source:
      kind: Secret
      fieldPath: data.[ca.crt]
    targets:
      - select: {kind: ValidatingWebhookConfiguration}
        fieldPaths: [webhooks.0.clientConfig.caBundle]
        options: {create: true}
