# A CapacityBuffer keeps room free, so that a burst starts without waiting for a boot. See docs/buffers.md.
#
#   tenon plan -f examples/buffer.yaml
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1", memory: 1Gi}
---
# Room for the Deployment to double, but never for more than eight further pods.
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata: {name: web}
spec:
  scalableRef: {apiGroup: apps, kind: Deployment, name: web}
  percentage: 100
  limits: {cpu: "8"}
