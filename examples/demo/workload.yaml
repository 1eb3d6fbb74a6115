# Many small pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: { example: demo }
spec:
  replicas: 24
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web, example: demo }
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 500m, memory: 1Gi }
---
# Short of CPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: encoder
  labels: { example: demo }
spec:
  replicas: 6
  selector:
    matchLabels: { app: encoder }
  template:
    metadata:
      labels: { app: encoder, example: demo }
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: "3", memory: 2Gi }
---
# Short of memory.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  labels: { example: demo }
spec:
  replicas: 4
  selector:
    matchLabels: { app: cache }
  template:
    metadata:
      labels: { app: cache, example: demo }
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 500m, memory: 12Gi }
