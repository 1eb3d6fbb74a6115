# Any change to a pool's template replaces its nodes, here two at a time, each after its replacement is ready.
#
#   tenon sandbox --dir /tmp/try -f examples/drift.yaml
#   export KUBECONFIG=/tmp/try/kubeconfig    # in another shell
#   kubectl patch nodepool drift --type merge -p '{"spec": {"template": {"metadata": {"labels": {"release": "two"}}}}}'
#   kubectl get nodeclaims -o wide --watch
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: drift}
spec:
  template:
    metadata:
      labels: {release: one}
  disruption:
    # Nodes are also replaced once they are a week old.
    expireAfter: 168h
    budgets:
    - nodes: "2"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {karpenter.sh/nodepool: drift}
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 1500m, memory: 1Gi}
