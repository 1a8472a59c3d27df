# One job in standalone mode: the TaskManagers are an ordinary Deployment.
# In reactive mode the job spreads over however many there are, so a new `replicas` replaces no pod.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: clicks
spec:
  mode: standalone
  image: registry.example.com/shop/clicks:2.0.3
  flinkVersion: v2_2
  serviceAccount: flink
  flinkConfiguration:
    scheduler-mode: reactive
    execution.checkpointing.interval: 10 s
    execution.checkpointing.dir: s3://shop-flink/clicks/checkpoints
    execution.checkpointing.savepoint-dir: s3://shop-flink/clicks/savepoints
    high-availability.type: kubernetes
    high-availability.storageDir: s3://shop-flink/clicks/ha
  jobManager:
    resource: {cpu: 0.5, memory: 1g}
  taskManager:
    replicas: 2
    resource: {cpu: 1, memory: 2g}
  job:
    jarURI: local:///opt/flink/usrlib/clicks.jar
    entryClass: com.example.shop.Clicks
    upgradeMode: last-state
