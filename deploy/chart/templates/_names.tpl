{{/* The start of every object's name. It leaves room for "-controller" in a DNS label. */}}
{{- define "tailmoor.name" -}}
{{- default .Release.Name .Values.fullnameOverride | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "tailmoor.controller" -}}
{{ include "tailmoor.name" . }}-controller
{{- end -}}

{{/* The agents' NetworkPolicies admit the controller by the first two. */}}
{{- define "tailmoor.selector" -}}
app.kubernetes.io/name: tailmoor
app.kubernetes.io/component: controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tailmoor.labels" -}}
{{ include "tailmoor.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "tailmoor.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
{{ .repository }}@{{ .digest }}
{{- else -}}
{{ .repository }}:{{ default $.Chart.AppVersion .tag }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The plural names of the kinds in use, with spaces between. */}}
{{- define "tailmoor.resources" -}}
tailnets tailnetingresses tailnetegresses
{{- if not .Values.crds.originalKindsOnly }} tailnetsites tailnetgateways tailnetgrants{{ end -}}
{{- end -}}

{{/* Takes the root, the end of the name, and further labels. */}}
{{- define "tailmoor.monitoringMetadata" -}}
{{- $root := index . 0 -}}
name: {{ include "tailmoor.name" $root }}-{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (dict) (default dict (index . 2)) (include "tailmoor.labels" $root | fromYaml) | toYaml | nindent 2 }}
{{- end -}}

{{/* Not empty if Services are published. A Service needs no class object, so with auto that is only where tenants may publish anyway. */}}
{{- define "tailmoor.loadBalancers" -}}
{{- $value := toString (.Values.standard).loadBalancers -}}
{{- if or (eq $value "true") (and (eq $value "auto") .Values.rbac.aggregateToDefaultRoles) }}on{{ end -}}
{{- end -}}
