{{- if .Values.metrics.service -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tailmoor.name" . | replace "." "-" }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "tailmoor.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- end }}
