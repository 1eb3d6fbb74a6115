# NodeOverlays change the prices and resources that plans go by. See docs/overlays.md.
#
#   tenon plan -f examples/overlays.yaml
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
---
# A savings plan takes 30% off every on-demand machine.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: savings-plan}
spec:
  requirements:
  - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  priceAdjustment: -30%
---
# A device plugin publishes two FUSE devices on each node of the pool.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: fuse}
spec:
  requirements:
  - {key: karpenter.sh/nodepool, operator: In, values: [default]}
  capacity: {example.com/fuse: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mounter}
spec:
  replicas: 3
  selector: {matchLabels: {app: mounter}}
  template:
    metadata: {labels: {app: mounter}}
    spec:
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 250m}
          limits: {example.com/fuse: 1}
