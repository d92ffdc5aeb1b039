apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tailmoor.controller" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tailmoor.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # The probes, whose source differs between network plugins. This port tells nothing else.
    - ports:
        - {protocol: TCP, port: 8081}
    {{- with (.Values.metrics.scraper).namespace }}
    # The metrics name the objects of every namespace.
    - ports:
        - {protocol: TCP, port: 8080}
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ . | quote }}
          podSelector:
            {{- $labels := dict }}
            {{- range compact (splitList "," (default "" $.Values.metrics.scraper.labels)) }}
            {{- $pair := splitList "=" . }}
            {{- $_ := set $labels (trim (first $pair)) (trim (last $pair)) }}
            {{- end }}
            {{- toYaml (dict "matchLabels" $labels) | nindent 12 }}
    {{- end }}
