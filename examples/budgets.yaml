# Budgets say how many nodes may be out at once, and windows say when any may start to go. To see the calendar:
#
#   tenon check -f examples/budgets.yaml
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: budgets}
spec:
  disruption:
    # The lowest active budget wins.
    budgets:
    - nodes: 20%
    - nodes: "5"
    # No running pod is moved to save money during working hours. Empty nodes still go.
    - nodes: "0"
      reasons: [Underutilized]
      schedule: 0 9 * * 1-5
      duration: 8h
      timeZone: Europe/Berlin
    # Rollouts start only at weekends.
    windows:
    - reasons: [Drifted, Expired]
      schedule: 0 0 * * 6
      duration: 48h
      timeZone: Europe/Berlin
