# Faults for the sandbox's simulated cloud. Each lasts until it is deleted: kubectl delete simulatedfault NAME
apiVersion: tenon.dev/v1alpha1
kind: SimulatedFault
metadata:
  name: zone-sold-out
spec:
  type: NoStock
  zone: eastus-1
---
apiVersion: tenon.dev/v1alpha1
kind: SimulatedFault
metadata:
  name: spot-quota
spec:
  type: Quota
  capacityType: spot
  cores: 16
