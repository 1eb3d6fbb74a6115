# Nodes follow a HorizontalPodAutoscaler. See docs/pod-autoscalers.md.
#
#   tenon sandbox --dir /tmp/try -f examples/hpa.yaml
#   export KUBECONFIG=/tmp/try/kubeconfig    # in another shell
#   kubectl annotate hpa web --overwrite tenon.dev/simulated-cpu-load=3
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    consolidateAfter: 10s
    budgets: [{nodes: 50%}]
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
    spec:
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1"}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
  # In the sandbox, the CPU that the pods use between them.
  annotations: {tenon.dev/simulated-cpu-load: 400m}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 1
  maxReplicas: 6
  metrics:
  - type: Resource
    resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}
  behavior:
    # The default is five minutes.
    scaleDown: {stabilizationWindowSeconds: 5}
