apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: packed
spec:
  replicas: 12
  selector:
    matchLabels: {app: packed}
  template:
    metadata:
      labels: {app: packed}
    spec:
      schedulerName: fullest
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 500m, memory: 1Gi}
