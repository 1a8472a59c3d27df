# A session cluster of a fixed size, for queries that people submit themselves.
# A new `replicas` resizes it in place: the JobManager stays.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: adhoc
spec:
  mode: standalone
  image: flink:2.2.1
  flinkVersion: v2_2
  serviceAccount: flink
  flinkConfiguration:
    taskmanager.numberOfTaskSlots: "4"
  jobManager:
    resource: {cpu: 0.5, memory: 1g}
  taskManager:
    replicas: 2
    resource: {cpu: 1, memory: 2g}
