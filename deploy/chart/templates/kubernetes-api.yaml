{{- with .Values.kubernetesAPI }}
{{- if .enabled }}
{{- $tailnet := required "kubernetesAPI.enabled needs kubernetesAPI.tailnet, the name of a Tailnet" .tailnet }}
{{- $allowFrom := default .groups .allowFrom }}
{{- if not $allowFrom }}
{{- fail "kubernetesAPI.enabled needs kubernetesAPI.groups or kubernetesAPI.allowFrom: nobody could connect" }}
{{- end }}
{{- $expose := dict "name" "api" "mode" "http" "port" 443 "kubernetesAPI" true }}
{{- $expose = merge $expose (pick (default dict .spec) "dnsLabel" "hosts") }}
{{- $spec := dict "tailnetRef" (dict "name" $tailnet) "allowFrom" $allowFrom "exposes" (list $expose) }}
{{- $spec = merge $spec (omit (default dict .spec) "dnsLabel" "hosts") }}
# The controller makes the TailnetIngress kubernetes-api from this. On a first install there is no CRD for it yet.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailmoor-kubernetes-api
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" $ | nindent 4 }}
data:
  groups: {{ join "\n" (default list .groups) | quote }}
  spec: |
    {{- toYaml $spec | nindent 4 }}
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
