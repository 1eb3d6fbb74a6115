# Scale-down as Cluster Autoscaler does it. See docs/cluster-autoscaler.md.
#
#   tenon sandbox --dir /tmp/try -f examples/cluster-autoscaler.yaml
#   export KUBECONFIG=/tmp/try/kubeconfig    # in another shell
#   kubectl get nodeclaims -o wide
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    consolidateAfter: 10m      # --scale-down-unneeded-time
    utilizationThreshold: 50   # --scale-down-utilization-threshold
    protectSystemPods: true    # --skip-nodes-with-system-pods
    budgets: [{nodes: "10"}]   # --max-scale-down-parallelism
---
# Its node is never consolidated.
apiVersion: apps/v1
kind: Deployment
metadata: {name: pinned}
spec:
  replicas: 1
  selector: {matchLabels: {app: pinned}}
  template:
    metadata:
      labels: {app: pinned}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec:
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 500m}
---
# Nor is this one's, as it is in kube-system and has no PodDisruptionBudget.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns, namespace: kube-system}
spec:
  replicas: 1
  selector: {matchLabels: {app: dns}}
  template:
    metadata:
      labels: {app: dns}
    spec:
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 500m}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: expendable}
value: -100
---
# Below the priority cut-off: it runs only in room that is left over, and keeps no node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: filler}
spec:
  replicas: 1
  selector: {matchLabels: {app: filler}}
  template:
    metadata:
      labels: {app: filler}
    spec:
      priorityClassName: expendable
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 500m}
