{{- define "tailmoor.servicePolicy" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [services]
matchConditions:
  - name: has-our-class-or-allow-from
    expression: >-
      object.spec.?loadBalancerClass.orValue('') == 'tsunaro.io/ingress' ||
      object.metadata.?annotations.orValue({}).exists(k, k.startsWith('tsunaro.io/allow-from'))
variables:
  {{- include "tailmoor.admissionVariables" . | nindent 2 }}
  - name: ours
    expression: "object.spec.?loadBalancerClass.orValue('') == 'tsunaro.io/ingress'"
  - name: wasOurs
    expression: "oldObject != null && oldObject.spec.?loadBalancerClass.orValue('') == 'tsunaro.io/ingress'"
  - name: unknown
    expression: >-
      variables.keys.filter(k, k.startsWith('tsunaro.io/') && !(k in variables.oldKeys) && !(k.substring(11) in [
      'allow-from', 'name', 'tag', 'hostname', 'replicas', 'tailnet', 'proxy-protocol']))
validations:
  # The API server has allocated the node ports by now.
  - expression: >-
      !variables.ours ||
      (!object.spec.?allocateLoadBalancerNodePorts.orValue(true) ||
      variables.wasOurs && oldObject.spec.?allocateLoadBalancerNodePorts.orValue(true)) &&
      object.spec.?ports.orValue([]).all(p, !has(p.nodePort) || variables.wasOurs &&
      oldObject.spec.?ports.orValue([]).exists(o, has(o.nodePort) && o.nodePort == p.nodePort && o.protocol == p.protocol))
    message: >-
      node ports would let in whoever reaches the cluster's nodes, past the tailnet;
      write spec.allocateLoadBalancerNodePorts: false, and give no port a nodePort
  - expression: >-
      !variables.ours || object.spec.?externalIPs.orValue([]).all(ip,
      variables.wasOurs && ip in oldObject.spec.?externalIPs.orValue([]))
    message: spec.externalIPs would let in whoever reaches those addresses, past the tailnet; remove it
  - expression: >-
      variables.ours || !(object.spec.type in ['LoadBalancer', 'NodePort']) ||
      variables.wasRestricted && !variables.wasOurs && oldObject.spec.type == object.spec.type
    message: >-
      tsunaro.io/allow-from would restrict nobody, since this Service is published by others;
      write type: LoadBalancer and loadBalancerClass: tsunaro.io/ingress, or remove the annotation
  - expression: "!variables.ours || variables.unknown.size() == 0"
    messageExpression: >-
      'the annotation ' + variables.unknown[0] + ' is unknown on a Service; correct or remove it'
{{- end -}}

{{ include "tailmoor.admissionPolicy" (dict "root" . "name" "services" "spec" (include "tailmoor.servicePolicy" .)) }}
