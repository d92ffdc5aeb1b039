{{- if .Values.rbac.aggregateToDefaultRoles -}}
# The status records which names and tags an ingress holds, so tenants get no right to write it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tailmoor.name" . }}-ingress-edit
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tailmoor.name" . }}-ingress-view
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [get, list, watch]
{{- end }}
