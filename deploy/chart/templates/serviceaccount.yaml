apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tailmoor.controller" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
