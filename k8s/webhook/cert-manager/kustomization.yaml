# The operator with its webhook. cert-manager issues and renews the certificate.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flink-reconciler
resources:
  - ../../operator
  - certificate.yaml
components:
  - ../common
patches:
  - patch: |
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata:
        name: flink-reconciler
        annotations:
          cert-manager.io/inject-ca-from: flink-reconciler/flink-reconciler-webhook
