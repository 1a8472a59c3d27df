# A job that must not pause. An upgrade starts the other colour from a savepoint and stops the old one
# only when the new one is stable, so for a while both write: the sink has to tolerate duplicates.
apiVersion: flink.apache.org/v1beta1
kind: FlinkBlueGreenDeployment
metadata:
  name: fraud
spec:
  configuration:
    kubernetes.operator.bluegreen.abort.grace-period: 5 min
  ingress:
    template: fraud.flink.example.com
  template:
    spec:
      image: registry.example.com/shop/fraud:5.2.1
      flinkVersion: v1_20
      serviceAccount: flink
      flinkConfiguration:
        execution.checkpointing.interval: 10 s
        execution.checkpointing.dir: s3://shop-flink/fraud/checkpoints
        execution.checkpointing.savepoint-dir: s3://shop-flink/fraud/savepoints
        high-availability.type: kubernetes
        high-availability.storageDir: s3://shop-flink/fraud/ha
      jobManager:
        resource: {cpu: 0.5, memory: 1g}
      taskManager:
        resource: {cpu: 1, memory: 2g}
      job:
        jarURI: local:///opt/flink/usrlib/fraud.jar
        parallelism: 2
        upgradeMode: savepoint
