"""A one-node Kubernetes cluster that runs real Flink pods, with no image registry and no route out."""
