{{- define "tailmoor.ingressPolicyStart" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [networking.k8s.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [ingresses]
matchConditions:
  - name: has-our-annotations
    expression: "object.metadata.?annotations.orValue({}).exists(k, k.startsWith('tsunaro.io/'))"
variables:
  {{- include "tailmoor.admissionVariables" . | nindent 2 }}
  # Controllers differ in which of the two wins, so both count.
  - name: classes
    expression: >-
      [string(object.spec.?ingressClassName.orValue('')),
      string(object.metadata.annotations[?'kubernetes.io/ingress.class'].orValue(''))].filter(c, c != '')
  - name: oldClasses
    expression: >-
      oldObject == null ? [] : [string(oldObject.spec.?ingressClassName.orValue('')),
      string(oldObject.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue(''))].filter(c, c != '')
  # The classes under which it has allow-from, and did not before.
  - name: entered
    expression: >-
      variables.classes.filter(c, variables.restricted && !(variables.wasRestricted && c in variables.oldClasses))
{{- end -}}

{{- define "tailmoor.ingressPolicy" -}}
{{- $others := default list (.Values.admission).otherIngressClasses }}
{{- if (.Values.ingressClass).tailnet }}
{{- $others = without $others .Values.ingressClass.name }}
{{- end }}
{{- range (lookup "networking.k8s.io/v1" "IngressClass" "" "").items }}
{{- if eq (toString .spec.controller) "tsunaro.io/ingress" }}
{{- $others = without $others .metadata.name }}
{{- end }}
{{- end }}
{{ include "tailmoor.ingressPolicyStart" . }}
  # No IngressClass can have a slash in its name.
  - name: others
    expression: >-
      variables.entered.filter(c, c.contains('/') || c in {{ toJson $others }})
  - name: unknown
    expression: >-
      variables.keys.filter(k, k.startsWith('tsunaro.io/') && !(k in variables.oldKeys) &&
      !k.startsWith('tsunaro.io/allow-from.') && !(k.substring(11) in [
      'allow-from', 'name', 'tag', 'hostname', 'replicas', 'alias', 'redirect-http', 'identity-headers',
      'request-timeout', 'backend-request-timeout', 'backend-protocol', 'backend-tls-server-name', 'backend-tls-ca',
      'tls-secret', 'issuer', 'cluster-issuer']))
validations:
  # The API server has filled in the default class by now, if there is one.
  - expression: >-
      !variables.restricted || variables.classes.size() > 0 ||
      variables.wasRestricted && variables.oldClasses.size() == 0
    message: >-
      tsunaro.io/allow-from would restrict nobody, since any ingress controller may serve an Ingress without a class;
      set spec.ingressClassName to an IngressClass with the controller tsunaro.io/ingress
  - expression: variables.others.size() == 0
    messageExpression: >-
      'tsunaro.io/allow-from would restrict nobody, since the class ' + variables.others[0] + ' is not served by Tailmoor; ' +
      'set spec.ingressClassName to an IngressClass with the controller tsunaro.io/ingress, or remove the annotation'
  - expression: variables.unknown.size() == 0
    messageExpression: >-
      'the annotation ' + variables.unknown[0] + ' is unknown on an Ingress; correct or remove it'
{{- end -}}

{{- /* This one is evaluated once for each IngressClass, and not at all if there is none. */}}
{{- define "tailmoor.ingressClassPolicy" -}}
paramKind:
  apiVersion: networking.k8s.io/v1
  kind: IngressClass
{{ include "tailmoor.ingressPolicyStart" . }}
validations:
  - expression: "!(params.metadata.name in variables.entered) || params.spec.controller == 'tsunaro.io/ingress'"
    messageExpression: >-
      'tsunaro.io/allow-from would restrict nobody, since the class ' + params.metadata.name + ' is not served by Tailmoor; ' +
      'set spec.ingressClassName to an IngressClass with the controller tsunaro.io/ingress, or remove the annotation'
{{- end -}}

{{- $everyClass := dict "selector" dict "parameterNotFoundAction" "Allow" }}
{{ include "tailmoor.admissionPolicy" (dict "root" . "name" "ingresses" "spec" (include "tailmoor.ingressPolicy" .)) }}
{{ include "tailmoor.admissionPolicy" (dict "root" . "name" "ingress-classes" "spec" (include "tailmoor.ingressClassPolicy" .) "paramRef" $everyClass) }}
