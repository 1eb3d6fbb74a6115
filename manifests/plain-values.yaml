# What plain/ is rendered with. Replace each word in capitals in plain/controller.yaml before you apply it.
image:
  repository: YOUR_REGISTRY/tenon
azure:
  subscriptionId: YOUR_SUBSCRIPTION_ID
  resourceGroup: YOUR_RESOURCE_GROUP
  clusterName: YOUR_CLUSTER_NAME
  clientId: YOUR_CLIENT_ID
