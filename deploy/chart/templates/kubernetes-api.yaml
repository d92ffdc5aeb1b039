{{- with .Values.kubernetesAPI }}
{{- if .enabled }}
# While this exists, the controller accepts the TailnetIngress kubernetes-api.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailmoor-kubernetes-api
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" $ | nindent 4 }}
data:
  groups: {{ join "\n" (default list .groups) | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tailmoor.name" $ }}-kubernetes-api
  labels:
    {{- include "tailmoor.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [users]
    verbs: [impersonate]
  {{- /* A rule without resourceNames would allow every group. */}}
  {{- with .groups }}
  - apiGroups: [""]
    resources: [groups]
    verbs: [impersonate]
    resourceNames:
      {{- range . }}
      - {{ printf "tailnet:%s" . | quote }}
      {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "tailmoor.name" $ }}-kubernetes-api
  labels:
    {{- include "tailmoor.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "tailmoor.name" $ }}-kubernetes-api
# Each replica of that ingress has a ServiceAccount.
subjects:
  {{- range list "" ".2" ".3" ".4" ".5" ".6" ".7" ".8" }}
  - kind: ServiceAccount
    name: ingress-kubernetes-api{{ . }}
    namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
{{- end }}
{{- end }}
