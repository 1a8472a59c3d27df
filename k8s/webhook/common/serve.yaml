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
            - name: FLINK_RECONCILER_WEBHOOK_CERT_DIR
              value: /etc/webhook
          ports:
            - name: webhook
              containerPort: 9443
          volumeMounts:
            - name: webhook
              mountPath: /etc/webhook
      volumes:
        - name: webhook
          secret:
            secretName: flink-reconciler-webhook
