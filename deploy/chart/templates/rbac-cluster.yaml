{{- $resources := splitList " " (include "tailmoor.resources" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tailmoor.controller" . }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
rules:
  # patch is for finalizers.
  - apiGroups: [tsunaro.io]
    resources:
      {{- range $resources }}
      - {{ . }}
      {{- end }}
    verbs: [get, list, watch, patch]
  - apiGroups: [tsunaro.io]
    resources:
      {{- range $resources }}
      - {{ . }}/status
      {{- end }}
    verbs: [patch]
  # An ingress's agent runs in the tenant's namespace, so what it is made of can be anywhere.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, create, patch, delete]
  # To see that a retired agent is gone.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  # patch is for the annotation that makes the kubelet project changed files at once.
  # list and watch are also passed on to each egress, in its consumer namespaces.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  # To do that as soon as such a namespace is created, and for the selectors of a Gateway's listeners.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # To learn the ports of backends.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # Passed on to each ingress's agent, which follows the endpoints of its backends.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- with .Values.standard }}
  {{- if or .ingresses .gateways (include "tailmoor.loadBalancers" $) }}
  # An Ingress, a Service or a Gateway becomes a TailnetIngress. Of the original, only the status can be written.
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [create, delete]
  {{- end }}
  {{- if .ingresses }}
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  {{- end }}
  {{- if .gateways }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes,
      backendtlspolicies, referencegrants]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, listenersets/status, httproutes/status, grpcroutes/status,
      tlsroutes/status, tcproutes/status, udproutes/status, backendtlspolicies/status]
    verbs: [patch]
  {{- end }}
  {{- if include "tailmoor.loadBalancers" $ }}
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "tailmoor.controller" . }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "tailmoor.controller" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tailmoor.controller" . }}
    namespace: {{ .Release.Namespace | quote }}
