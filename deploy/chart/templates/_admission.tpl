{{/* A policy that refuses, and its binding. Takes root, name (its end), spec (as text) and perhaps paramRef. */}}
{{- define "tailmoor.admissionPolicy" -}}
{{- $name := printf "%s-%s" (include "tailmoor.name" .root) .name -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "tailmoor.labels" .root | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- .spec | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "tailmoor.labels" .root | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  {{- with .paramRef }}
  paramRef:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* The variables that every policy starts with. Each refuses only what a write adds, so that stored objects stay writable. */}}
{{- define "tailmoor.admissionVariables" -}}
- name: keys
  expression: "object.metadata.?annotations.orValue({}).map(k, string(k))"
- name: oldKeys
  expression: "oldObject == null ? [] : oldObject.metadata.?annotations.orValue({}).map(k, string(k))"
- name: restricted
  expression: "variables.keys.exists(k, k.startsWith('tsunaro.io/allow-from'))"
- name: wasRestricted
  expression: "variables.oldKeys.exists(k, k.startsWith('tsunaro.io/allow-from'))"
{{- end -}}
