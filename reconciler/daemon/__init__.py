"""`run`: wires the two loops to the cluster, and serves probes, metrics and the admission webhook."""
