---
# Source: tenon/templates/simulated-rbac.yaml
# The simulated cloud keeps its machines in the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tenon-simulated"
rules:
  - apiGroups: [tenon.dev]
    resources: [simulatedfaults]
    verbs: [list]
  - apiGroups: [tenon.dev]
    resources: [simulatedmachines]
    verbs: [create, delete, get, list]
---
# Source: tenon/templates/simulated-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tenon-simulated"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "tenon-simulated"
subjects:
  - kind: ServiceAccount
    name: "tenon"
    namespace: "kube-system"
