# A service with one replica stays up while its node goes: the new pod is Ready before the old one stops.
#
#   tenon sandbox --dir /tmp/try -f examples/surge.yaml
#   export KUBECONFIG=/tmp/try/kubeconfig    # in another shell
#   kubectl delete nodes -l karpenter.sh/nodepool=surge --wait=false
#   kubectl get pods --watch
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: surge}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        tenon.dev/surge: "true"
        # In the sandbox only: the pod is slow to start.
        tenon.dev/simulated-ready-after: 5s
    spec:
      nodeSelector: {karpenter.sh/nodepool: surge}
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 1500m, memory: 1Gi}
---
# Without the surge, this would keep the node for ever.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
