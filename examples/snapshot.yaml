# A savepoint of the job in application.yaml. Add such a file once the job runs; `status.path` gets its location.
apiVersion: flink.apache.org/v1beta1
kind: FlinkStateSnapshot
metadata:
  name: orders-before-migration
spec:
  jobReference: {kind: FlinkDeployment, name: orders}
  backoffLimit: 3
  savepoint:
    disposeOnDelete: false # the savepoint outlives this resource
