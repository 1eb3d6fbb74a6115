# Bursting to a virtual node, such as the one for Azure Container Instances. See docs/pod-autoscalers.md.
#
#   tenon sandbox --dir /tmp/try -f examples/virtual-node.yaml
#   export KUBECONFIG=/tmp/try/kubeconfig    # in another shell
#   kubectl scale deployment burst --replicas 50
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
---
# On AKS the virtual nodes add-on registers this.
apiVersion: v1
kind: Node
metadata:
  name: virtual-node-aci-linux
  labels: {type: virtual-kubelet, kubernetes.io/os: linux, kubernetes.io/hostname: virtual-node-aci-linux}
  annotations: {tenon.dev/simulated-kubelet: "true"}
spec:
  taints: [{key: virtual-kubelet.io/provider, value: azure, effect: NoSchedule}]
status:
  capacity: {cpu: "10000", memory: 4Ti, pods: "5000"}
---
# It may run on either kind of node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: burst}
spec:
  replicas: 0
  selector: {matchLabels: {app: burst}}
  template:
    metadata:
      labels: {app: burst}
    spec:
      tolerations: [{key: virtual-kubelet.io/provider, operator: Exists}]
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1"}
---
# It can only run on the virtual node, so it never launches one of ours.
apiVersion: apps/v1
kind: Deployment
metadata: {name: serverless}
spec:
  replicas: 1
  selector: {matchLabels: {app: serverless}}
  template:
    metadata:
      labels: {app: serverless}
    spec:
      nodeSelector: {type: virtual-kubelet}
      tolerations: [{key: virtual-kubelet.io/provider, operator: Exists}]
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1"}
