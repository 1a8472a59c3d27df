apiVersion: apps/v1
kind: Deployment
metadata:
  name: flink-reconciler
spec:
  template:
    spec:
      containers:
        - name: flink-reconciler
          env:
            - name: FLINK_RECONCILER_WATCH_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
