"""FlinkStateSnapshot: take one savepoint or checkpoint, and dispose of it when the resource is deleted."""
