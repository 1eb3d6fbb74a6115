# From no node to many and back, as KEDA drives it. See docs/pod-autoscalers.md.
#
#   tenon sandbox --dir /tmp/try -f examples/scale-to-zero.yaml
#   export KUBECONFIG=/tmp/try/kubeconfig    # in another shell
#   kubectl scale deployment consumer --replicas 6    # what a ScaledObject does
#   kubectl create job one --from cronjob/task        # what a ScaledJob does for each message
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    consolidateAfter: 5s
    # A running Job is never evicted to save money.
    ignoreJobs: true
    budgets:
    - {nodes: 100%, reasons: [Empty]}
    - {nodes: 10%, reasons: [Underutilized, Drifted, Expired, Unhealthy]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: consumer}
spec:
  replicas: 0
  selector: {matchLabels: {app: consumer}}
  template:
    metadata:
      labels: {app: consumer}
    spec:
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1"}
---
# It never fires, and is here as a template for Jobs.
apiVersion: batch/v1
kind: CronJob
metadata: {name: task}
spec:
  schedule: "@yearly"
  suspend: true
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {app: task}
        spec:
          restartPolicy: Never
          containers:
          - name: main
            image: busybox:1.37
            command: [sleep, "8"]
            resources:
              requests: {cpu: "1"}
