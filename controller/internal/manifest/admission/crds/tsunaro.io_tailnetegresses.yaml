# Code generated from controller/api/v1alpha1 by "make generate". DO NOT EDIT.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tailnetegresses.tsunaro.io
spec:
  group: tsunaro.io
  names:
    categories:
    - tailmoor
    kind: TailnetEgress
    listKind: TailnetEgressList
    plural: tailnetegresses
    singular: tailnetegress
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.tag
      name: Tag
      type: string
    - jsonPath: .status.hostname
      name: Hostname
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.readyReplicas
      name: Replicas
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TailnetEgress is a tailnet node, or several replicas of one, through which Pods reach tailnet
          hosts. It belongs in the controller's namespace.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            properties:
              name:
                maxLength: 253
                type: string
            type: object
          spec:
            description: TailnetEgressSpec says which hosts can be reached, and from
              where.
            properties:
              consumerNamespaces:
                description: |-
                  ConsumerNamespaces are the namespaces whose Pods may use the egress. The agents check each
                  caller's address, and a NetworkPolicy says the same. A single * admits every caller, which a
                  cluster needs if it masquerades the traffic to Services.
                items:
                  description: ConsumerNamespace is the name of a namespace, or AnyConsumer.
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be ''*'' or a DNS label: lower-case letters, digits
                      and ''-'', with no ''-'' at either end'
                    rule: self.matches('^([*]|[a-z0-9]([a-z0-9-]*[a-z0-9])?)$')
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: must not have '*' beside other entries
                  rule: self.size() == 1 || !self.exists(n, n == '*')
              hostname:
                description: Hostname is the node's name. Without it, the Tailnet's
                  hostnameTemplate gives one.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: 'must be a DNS label: lower-case letters, digits and ''-'',
                    with no ''-'' at either end'
                  rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
              image:
                description: Image replaces the Tailnet's agent image.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must be an image reference such as registry.example.com/agent:1.2
                  rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._/:@+-]*$')
              replicas:
                description: |-
                  Replicas is how many nodes carry the traffic. Each has its own Deployment and hostname, and the
                  Services lead to the ready ones. Without it there is one.
                format: int32
                maximum: 8
                minimum: 1
                type: integer
              resources:
                description: Resources replace the Tailnet's, whole.
                properties:
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      minimum: 0
                      pattern: ^([0-9]{1,19}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    maxProperties: 16
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      minimum: 0
                      pattern: ^([0-9]{1,19}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    maxProperties: 16
                    type: object
                type: object
              tag:
                description: Tag is the node's tag. Without it, the Tailnet's tagTemplate
                  gives one.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: must look like tag:name, where the name is a lower-case
                    letter and then lower-case letters, digits, '-', '_' or '.'
                  rule: self.matches('^tag:[a-z][a-z0-9._-]*$')
              tailnetRef:
                description: TailnetRef names the Tailnet to join.
                properties:
                  name:
                    description: Name is the object's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'', starting and ending with a letter or digit'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                required:
                - name
                type: object
              targets:
                description: Targets each get a Service.
                items:
                  description: Target is a port of a tailnet host.
                  properties:
                    address:
                      description: Address is the host's IP address, or a name that
                        MagicDNS or the tailnet's split DNS answers.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be one IPv4 or IPv6 address or a lower-case
                          DNS name, not a prefix, URL or host:port
                        rule: isIP(self) || (self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                          && !self.matches('(^|[.])[0-9]+$'))
                    aliases:
                      description: |-
                        Aliases are further names under which Pods find the target's Service. One may be the name of the
                        ingress that the target leads to, which keeps that name on the tailnet.
                      items:
                        description: DNSName is a lower-case DNS name with no trailing
                          dot.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be a lower-case DNS name, with no wildcard
                            or trailing dot, and not an address
                          rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                            && !self.matches('(^|[.])[0-9]+$')
                      maxItems: 16
                      type: array
                    name:
                      description: Name is the name of the target's Service.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a DNS-1035 label: lower-case letters, digits
                          and ''-'', starting with a letter and not ending in ''-'''
                        rule: self.matches('^[a-z]([a-z0-9-]*[a-z0-9])?$')
                    port:
                      description: Port is the host's port, and the Service's.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      description: Protocol is that of the port. Without it, it is
                        TCP.
                      enum:
                      - TCP
                      - UDP
                      type: string
                  required:
                  - address
                  - name
                  - port
                  type: object
                maxItems: 50
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - consumerNamespaces
            - tailnetRef
            - targets
            type: object
          status:
            description: TailnetEgressStatus is what an egress holds, and what was
              seen of its agent.
            properties:
              aliases:
                description: Aliases are the DNS names that it holds.
                items:
                  type: string
                type: array
              conditions:
                description: Conditions say what works, and what to do about what
                  does not.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hostname:
                description: Hostname is the node name that it holds.
                type: string
              nodeId:
                description: NodeID is Headscale's id of the node.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              readyReplicas:
                description: ReadyReplicas says how many of several replicas are ready,
                  such as 1/2.
                type: string
              replicas:
                description: Replicas has an entry for each replica, if there are
                  several. The fields above describe the first.
                items:
                  description: ReplicaStatus is what one replica of an ingress or
                    egress holds, and what was seen of it.
                  properties:
                    hostname:
                      description: Hostname is the node name that it holds.
                      type: string
                    nodeId:
                      description: NodeID is Headscale's id of its node.
                      type: string
                    ready:
                      description: Ready says whether it serves the present configuration.
                      type: boolean
                    reason:
                      description: Reason says why it does not.
                      type: string
                    tailnetIps:
                      description: TailnetIPs are its node's addresses.
                      items:
                        type: string
                      type: array
                  required:
                  - hostname
                  - ready
                  type: object
                type: array
              servedGeneration:
                description: |-
                  ServedGeneration is the last generation that every replica was seen to serve, with an agent that checks
                  its callers.
                format: int64
                type: integer
              tag:
                description: Tag is the tag that it holds.
                type: string
              tailnet:
                description: Tailnet is the Tailnet in which the claims of this status
                  are held.
                type: string
              tailnetIps:
                description: TailnetIPs are the node's addresses.
                items:
                  type: string
                type: array
              targets:
                description: Targets has an entry for each target.
                items:
                  description: TargetStatus is what was seen of one target.
                  properties:
                    listenPort:
                      description: ListenPort is the agent's port behind the Service.
                      format: int32
                      type: integer
                    name:
                      description: Name is the target's name.
                      type: string
                    present:
                      description: Present says whether the agent has a route to the
                        address, once that is known.
                      type: boolean
                    reachable:
                      description: Reachable is the result of the last probe, if there
                        was one.
                      type: boolean
                    reason:
                      description: Reason says what is wrong with it.
                      type: string
                    route:
                      description: Route is the prefix that covers the address.
                      type: string
                  required:
                  - name
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .metadata.name
          message: must be a DNS label of at most 40 characters
          rule: self.metadata.name.size() <= 40 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
