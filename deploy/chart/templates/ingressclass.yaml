{{- with .Values.ingressClass }}
{{- if .tailnet }}
{{- if not ($.Values.standard).ingresses }}
{{- fail "ingressClass.tailnet needs standard.ingresses: without it nothing would serve the class" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ default "tailmoor" .name | quote }}
  labels:
    {{- include "tailmoor.labels" $ | nindent 4 }}
  annotations:
    # Its Ingresses outlive the release, as the CRDs do.
    helm.sh/resource-policy: keep
    ingressclass.kubernetes.io/is-default-class: {{ default false .default | quote }}
    {{- with .annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  controller: tsunaro.io/ingress
  parameters:
    apiGroup: tsunaro.io
    kind: Tailnet
    name: {{ .tailnet | quote }}
    scope: Cluster
{{- end }}
{{- end }}
