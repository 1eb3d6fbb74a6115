---
# Source: tenon/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "tenon"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/instance: "tenon"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/instance: "tenon"
---
# Source: tenon/templates/controller.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "tenon"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/instance: "tenon"
  annotations:
    azure.workload.identity/client-id: "YOUR_CLIENT_ID"
---
# Source: tenon/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: "tenon"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/instance: "tenon"
spec:
  selector:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/instance: "tenon"
  ports:
    - name: http-metrics
      port: 8080
      targetPort: http-metrics
---
# Source: tenon/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "tenon"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: tenon
    app.kubernetes.io/instance: "tenon"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      # With one replica to a node, there may be no node for an extra one.
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tenon
      app.kubernetes.io/instance: "tenon"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tenon
        app.kubernetes.io/instance: "tenon"
        azure.workload.identity/use: "true"
    spec:
      serviceAccountName: "tenon"
      priorityClassName: "system-cluster-critical"
      # A Service named "metrics" would set METRICS_PORT.
      enableServiceLinks: false
      # The cluster's DNS may itself be waiting for a node.
      dnsPolicy: Default
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"key":"CriticalAddonsOnly","operator":"Exists"}]
      affinity:
        # On a node of its own making it could remove itself, and nothing would launch another.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: karpenter.sh/nodepool
                    operator: DoesNotExist
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: tenon
                  app.kubernetes.io/instance: "tenon"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: "YOUR_REGISTRY/tenon:0.1.0"
          args: [run]
          env:
            - name: "AZURE_RESOURCE_GROUP"
              value: "YOUR_RESOURCE_GROUP"
            - name: "AZURE_SUBSCRIPTION_ID"
              value: "YOUR_SUBSCRIPTION_ID"
            - name: "CLUSTER_NAME"
              value: "YOUR_CLUSTER_NAME"
            - name: "DRY_RUN"
              value: "false"
            - name: "HEALTH_PROBE_PORT"
              value: "8081"
            - name: "LEADER_ELECTION_NAME"
              value: "karpenter-leader-election"
            - name: "LEADER_ELECTION_NAMESPACE"
              value: "kube-system"
            - name: "METRICS_PORT"
              value: "8080"
            - name: "PROVIDER"
              value: "azure"
            - name: "STEERING"
              value: "bind"
          ports:
            - name: http-metrics
              containerPort: 8080
            - name: http
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 10
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"250m","memory":"512Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]

