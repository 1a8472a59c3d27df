# Scraping and example alerts for the Prometheus Operator, whose CRDs must be installed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flink-reconciler
resources:
  - pod-monitor.yaml
  - alerts.yaml
