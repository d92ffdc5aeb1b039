{{- if gt (int .Values.replicaCount) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tailmoor.controller" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tailmoor.selector" . | nindent 6 }}
{{- end }}
