# A cluster with no job of its own, in native mode. session-job.yaml runs on it.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: reports
spec:
  image: flink:1.20.3
  flinkVersion: v1_20
  serviceAccount: flink
  flinkConfiguration:
    taskmanager.numberOfTaskSlots: "4"
    execution.checkpointing.interval: 1 min
    execution.checkpointing.dir: s3://shop-flink/reports/checkpoints
    execution.checkpointing.savepoint-dir: s3://shop-flink/reports/savepoints
    high-availability.type: kubernetes
    high-availability.storageDir: s3://shop-flink/reports/ha
  jobManager:
    resource: {cpu: 1, memory: 2g}
  taskManager:
    resource: {cpu: 2, memory: 4g}
  podTemplate:
    spec:
      containers:
        - name: flink-main-container
          env:
            - name: ENABLE_BUILT_IN_PLUGINS
              value: flink-s3-fs-presto-1.20.3.jar
