apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "tailmoor.controller" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Writes by compare-and-swap.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [update]
  # The ingress of the Kubernetes API, which has to be deleted after that is turned off.
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [create, delete]
  # The Services of egresses and gateways.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, patch, delete]
  {{- if not .Values.crds.originalKindsOnly }}
  # Gateways.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, create, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, update, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "tailmoor.controller" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "tailmoor.controller" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tailmoor.controller" . }}
    namespace: {{ .Release.Namespace | quote }}
