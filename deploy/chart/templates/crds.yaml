{{- if and .Values.crds.originalKindsOnly (or (.Capabilities.APIVersions.Has "tsunaro.io/v1alpha1/TailnetGateway") (.Capabilities.APIVersions.Has "tsunaro.io/v1alpha1/TailnetSite") (.Capabilities.APIVersions.Has "tsunaro.io/v1alpha1/TailnetGrant")) }}
{{- fail "crds.originalKindsOnly is for a cluster that has none of the TailnetSite, TailnetGateway and TailnetGrant CRDs; here it would take away rights that the controller needs, so set it to false" }}
{{- end }}
{{- /* These are templates because Helm never upgrades what is in a chart's crds/ folder. */}}
{{- if .Values.crds.install }}
{{- range splitList " " (include "tailmoor.resources" .) }}
{{- $file := printf "files/tsunaro.io_%s.yaml" . }}
{{- $crd := $.Files.Get $file | required (printf "%s is missing: run make generate" $file) | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (merge (dict "helm.sh/resource-policy" "keep") (default dict $crd.metadata.annotations)) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
