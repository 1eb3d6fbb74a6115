{{- if eq .Values.provider "simulated" -}}
# The simulated cloud keeps its machines in the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-simulated" .Release.Name | quote }}
rules:
  - apiGroups: [tenon.dev]
    resources: [simulatedfaults]
    verbs: [list]
  {{- if not .Values.dryRun }}
  - apiGroups: [tenon.dev]
    resources: [simulatedmachines]
    verbs: [create, delete, get, list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s-simulated" .Release.Name | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ printf "%s-simulated" .Release.Name | quote }}
{{ include "tenon.subjects" . }}
{{- end }}
