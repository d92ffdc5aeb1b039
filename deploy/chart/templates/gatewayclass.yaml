{{- with .Values.gatewayClass }}
{{- if .tailnet }}
{{- if not ($.Values.standard).gateways }}
{{- fail "gatewayClass.tailnet needs standard.gateways: without it nothing would serve the class" }}
{{- end }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ default "tailmoor" .name | quote }}
  labels:
    {{- include "tailmoor.labels" $ | nindent 4 }}
  annotations:
    # Its Gateways outlive the release, as the CRDs do.
    helm.sh/resource-policy: keep
    {{- with .annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  controllerName: tsunaro.io/gateway
  parametersRef:
    group: tsunaro.io
    kind: Tailnet
    name: {{ .tailnet | quote }}
{{- end }}
{{- end }}
