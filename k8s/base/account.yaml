apiVersion: v1
kind: ServiceAccount
metadata:
  name: flink-reconciler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flink-reconciler-leader
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flink-reconciler-leader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: flink-reconciler-leader
subjects:
  - kind: ServiceAccount
    name: flink-reconciler
