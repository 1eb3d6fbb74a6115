# One pod that needs a node of its own. It works on Azure and in the sandbox.
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: smoke
spec:
  imageFamily: Ubuntu
  tags: { purpose: smoke-test }
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: smoke
spec:
  limits: { cpu: 8 }
  template:
    spec:
      nodeClassRef: { group: karpenter.azure.com, kind: AKSNodeClass, name: smoke }
      requirements:
        - { key: karpenter.azure.com/sku-family, operator: In, values: [D] }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: smoke
spec:
  replicas: 1
  selector:
    matchLabels: { app: smoke }
  template:
    metadata:
      labels: { app: smoke }
    spec:
      nodeSelector: { karpenter.sh/nodepool: smoke }
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: "1", memory: 1Gi }
