{{- $metrics := .Values.metrics }}
{{- if ($metrics.podMonitor).enabled }}
{{- if not ($metrics.scraper).namespace }}
{{- fail "metrics.podMonitor.enabled needs metrics.scraper.namespace: the NetworkPolicies admit only the Prometheus that is named there" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tailmoor.monitoringMetadata" (list . "controller" $metrics.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tailmoor.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with $metrics.podMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      # The label namespace is that of the object, and not the controller's.
      honorLabels: true
      relabelings:
        - {targetLabel: job, replacement: tailmoor-controller, action: replace}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tailmoor.monitoringMetadata" (list . "agents" $metrics.labels) | nindent 2 }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      app.kubernetes.io/managed-by: tailmoor
    matchExpressions:
      - {key: tsunaro.io/owner-kind, operator: Exists}
  # A tenant chooses an agent's image, so what it answers is bounded and cannot pass for the controller's.
  sampleLimit: 10000
  podMetricsEndpoints:
    - port: status
      {{- with $metrics.podMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      relabelings:
        - {targetLabel: job, replacement: tailmoor-agent, action: replace}
        - {targetLabel: kind, sourceLabels: [__meta_kubernetes_pod_label_tsunaro_io_owner_kind], action: replace}
        - {targetLabel: name, sourceLabels: [__meta_kubernetes_pod_label_tsunaro_io_owner_name], action: replace}
      metricRelabelings:
        - {sourceLabels: [__name__], regex: (tailmoor|go|process)_.+, action: keep}
        - {sourceLabels: [__name__], regex: tailmoor_controller_.+, action: drop}
{{- end }}
{{- if ($metrics.rules).enabled }}
{{- $group := first (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
{{- $rules := dict }}
{{- range $group.rules }}
{{- $_ := set $rules .alert . }}
{{- end }}
{{- range $metrics.rules.without }}
{{- if not (hasKey $rules .) }}
{{- fail (printf "metrics.rules.without: there is no alert %s; there are %s" . (keys $rules | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tailmoor.monitoringMetadata" (list . "alerts" $metrics.labels) | nindent 2 }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- range $group.rules }}
        {{- if not (has .alert (default list $metrics.rules.without)) }}
        {{- toYaml (list .) | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}
{{- if ($metrics.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tailmoor.monitoringMetadata" (list . "dashboard" $metrics.dashboard.labels) | nindent 2 }}
data:
  tailmoor.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
