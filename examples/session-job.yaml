# A job on the cluster of session-cluster.yaml. Its jar is fetched and submitted for it.
apiVersion: flink.apache.org/v1beta1
kind: FlinkSessionJob
metadata:
  name: daily-revenue
spec:
  deploymentName: reports
  job:
    jarURI: https://artifacts.example.com/shop/daily-revenue-3.1.0.jar
    args: [--currency, EUR]
    parallelism: 2
    upgradeMode: savepoint
