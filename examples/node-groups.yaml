# Pools that behave as node groups. See docs/node-groups.md.
#
#   tenon sandbox --dir /tmp/try -f examples/node-groups.yaml --cluster-limits nodes=6
#   export KUBECONFIG=/tmp/try/kubeconfig    # in another shell
#   kubectl scale nodepool fixed --replicas 3
#
# A static pool has this many nodes whatever the demand.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 2
---
# A dynamic pool with a minimum and a maximum node count.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: elastic}
spec:
  minNodes: 1
  limits: {nodes: 3}
  disruption:
    budgets: [{nodes: 50%}]
