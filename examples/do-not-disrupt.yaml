# karpenter.sh/do-not-disrupt keeps a node from consolidation, drift and graceful expiry. It may be on a pod, on a node
# or on a pool's template. It does not stop `kubectl delete node`, nor the cloud from taking a spot machine back.
#
#   tenon sandbox --dir /tmp/try -f examples/do-not-disrupt.yaml
#   export KUBECONFIG=/tmp/try/kubeconfig    # in another shell
#   kubectl get nodeclaims -o wide
#   kubectl annotate node NAME karpenter.sh/do-not-disrupt=true
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: batch}
---
# Tenon disrupts no node of this pool.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: pinned}
spec:
  template:
    metadata:
      annotations: {karpenter.sh/do-not-disrupt: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: encoder}
spec:
  replicas: 1
  selector: {matchLabels: {app: encoder}}
  template:
    metadata:
      labels: {app: encoder}
      # For as long as the pod runs.
      annotations: {karpenter.sh/do-not-disrupt: "true"}
    spec:
      nodeSelector: {karpenter.sh/nodepool: batch}
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 1500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  replicas: 1
  selector: {matchLabels: {app: cache}}
  template:
    metadata:
      labels: {app: cache}
      # For 30 minutes from the start of the pod.
      annotations: {karpenter.sh/do-not-disrupt: 30m}
    spec:
      nodeSelector: {karpenter.sh/nodepool: batch}
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 1500m, memory: 1Gi}
