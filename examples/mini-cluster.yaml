# A small job in a single pod.
apiVersion: flink.apache.org/v1beta1
kind: FlinkMiniCluster
metadata:
  name: stock-alerts
spec:
  image: registry.example.com/shop/stock-alerts:0.9.2
  flinkVersion: v2_2
  serviceAccount: flink
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {memory: 2Gi}
  job:
    jarURI: local:///opt/flink/usrlib/stock-alerts.jar
    entryClass: com.example.shop.StockAlerts
    parallelism: 1
    upgradeMode: stateless
