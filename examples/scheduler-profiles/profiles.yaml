# Three ways to pack nodes. A pod picks one by its schedulerName; default-scheduler keeps running beside them.
apiVersion: aks.azure.com/v1alpha1
kind: SchedulerConfiguration
metadata:
  name: upstream
spec:
  rawConfig: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    # Fill nodes to between 50% and 85% of their CPU, and no further while another has room.
    - schedulerName: headroom
      plugins:
        multiPoint:
          enabled: [{name: NodeResourcesFit}]
          # This switches off hard spread constraints too. To keep them, disable it under `score` instead.
          disabled: [{name: PodTopologySpread}]
      pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: RequestedToCapacityRatio
            resources: [{name: cpu, weight: 8}, {name: memory, weight: 1}]
            requestedToCapacityRatio:
              shape:
              - {utilization: 0, score: 0}
              - {utilization: 30, score: 9}
              - {utilization: 50, score: 10}
              - {utilization: 85, score: 10}
              - {utilization: 90, score: 5}
              - {utilization: 100, score: 0}
    # Take the fullest node that has room.
    - schedulerName: fullest
      plugins:
        multiPoint:
          enabled: [{name: NodeResourcesFit}]
          disabled: [{name: PodTopologySpread}]
      pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources: [{name: cpu, weight: 8}, {name: memory, weight: 1}]
    # The same, with the plugin that favours an even use of CPU and memory named outright.
    - schedulerName: fullest-balanced
      plugins:
        multiPoint:
          enabled: [{name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}]
          disabled: [{name: PodTopologySpread}]
      pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources: [{name: cpu, weight: 8}, {name: memory, weight: 1}]
      - name: NodeResourcesBalancedAllocation
        args:
          resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]
