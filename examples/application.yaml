# One job with a cluster of its own, in native mode: Flink starts the TaskManagers that the job needs.
# High availability lets a crashed JobManager carry on from the last checkpoint.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: orders
spec:
  image: registry.example.com/shop/orders:1.4.0
  flinkVersion: v1_20
  serviceAccount: flink
  flinkConfiguration:
    taskmanager.numberOfTaskSlots: "2"
    execution.checkpointing.interval: 30 s
    execution.checkpointing.dir: s3://shop-flink/orders/checkpoints
    execution.checkpointing.savepoint-dir: s3://shop-flink/orders/savepoints
    high-availability.type: kubernetes
    high-availability.storageDir: s3://shop-flink/orders/ha
    state.backend.type: rocksdb
  jobManager:
    resource: {cpu: 0.5, memory: 1536m}
  taskManager:
    resource: {cpu: 2, memory: 4g}
  podTemplate:
    spec:
      containers:
        - name: flink-main-container
          env:
            - name: KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: kafka, key: password}
  ingress:
    template: "{{name}}.flink.example.com"
  job:
    jarURI: local:///opt/flink/usrlib/orders.jar
    args: [--topic, orders, --brokers, "kafka:9092"]
    parallelism: 4
    upgradeMode: savepoint
