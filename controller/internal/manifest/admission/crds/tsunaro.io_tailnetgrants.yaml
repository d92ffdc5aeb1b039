# Code generated from controller/api/v1alpha1 by "make generate". DO NOT EDIT.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tailnetgrants.tsunaro.io
spec:
  group: tsunaro.io
  names:
    categories:
    - tailmoor
    kind: TailnetGrant
    listKind: TailnetGrantList
    plural: tailnetgrants
    singular: tailnetgrant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.tailnetRef.name
      name: Tailnet
      type: string
    - jsonPath: .spec.sources
      name: Sources
      priority: 1
      type: string
    - jsonPath: .spec.target.hosts
      name: Hosts
      priority: 1
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TailnetGrant lets people reach some hosts, an ingress or part of a site, for a while or for good, and resolve
          their names. Unless the Tailnet's policy is in Apply, that policy has to let their packets through.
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
            description: TailnetGrantSpec says who may reach what, and until when.
            properties:
              description:
                description: Description is for people.
                maxLength: 1024
                type: string
              expiresAt:
                description: ExpiresAt is when the grant leaves the policy. Without
                  it, the grant is permanent.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a date and time with a zone, such as 2030-01-02T15:04:05Z
                    or 2030-01-02T17:04:05+02:00
                  rule: self.matches(r'^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')
                    && type(timestamp(self)) == google.protobuf.Timestamp
              ports:
                description: |-
                  Ports are the target's TCP ports. With hosts they are optional, and a number that is no TCP port of a host
                  stands for its UDP port. Without them, a host that has HTTP or TLS routes is opened on the ports of those
                  routes, and any other host on all of its ports.
                items:
                  description: Port is a TCP or UDP port.
                  format: int32
                  maximum: 65535
                  minimum: 1
                  type: integer
                maxItems: 16
                minItems: 1
                type: array
              sources:
                description: Sources are the groups and users that are let in.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: must be group:name or a user such as alice@, not a tag,
                      autogroup or address
                    rule: self.matches(r'^(group:[A-Za-z0-9][A-Za-z0-9._/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*)$')
                maxItems: 16
                minItems: 1
                type: array
              tailnetRef:
                description: TailnetRef names the Tailnet whose policy gets the grant.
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
              target:
                description: Target is what they may reach.
                properties:
                  hosts:
                    description: |-
                      Hosts are published names, or names under a published wildcard. The grant opens every path of these and no
                      other name, even where a host or a route has a list of its own.
                    items:
                      description: Host is a lower-case DNS name, or a wildcard such
                        as *.example.com, where the star is one label.
                      maxLength: 253
                      pattern: ^([*][.])?([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?[.])+[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  namespace:
                    description: |-
                      Namespace must hold a host for the grant to open it. Without it, that is the namespace that held the host when
                      the grant first found it.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a DNS label: lower-case letters, digits and
                        ''-'', with no ''-'' at either end'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
                  prefixes:
                    description: Prefixes each lie inside a prefix of a site that
                      has no conflict.
                    items:
                      description: Prefix is a masked IPv4 or IPv6 network other than
                        a default route, such as 10.0.0.0/24.
                      maxLength: 43
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IPv4 or IPv6 prefix such as 10.0.0.0/24
                        rule: isCIDR(self)
                      - message: 'must be masked: 10.0.0.0/24, not 10.0.0.5/24'
                        rule: '!isCIDR(self) || cidr(self.find(''^[^/]+'') + (self.contains('':'')
                          ? ''/128'' : ''/32'')).containsIP(cidr(self).masked().ip())'
                      - message: must not be a default route
                        rule: '!isCIDR(self) || cidr(self).prefixLength() > 0'
                    maxItems: 64
                    minItems: 1
                    type: array
                  tag:
                    description: Tag is the tag of an ingress.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: must look like tag:name, where the name is a lower-case
                        letter and then lower-case letters, digits, '-', '_' or '.'
                      rule: self.matches('^tag:[a-z][a-z0-9._-]*$')
                type: object
                x-kubernetes-validations:
                - message: must have exactly one of hosts, tag and prefixes
                  rule: '[has(self.hosts), has(self.tag), has(self.prefixes)].exists_one(given,
                    given)'
                - fieldPath: .namespace
                  message: needs hosts
                  rule: has(self.hosts) || !has(self.__namespace__)
            required:
            - sources
            - tailnetRef
            - target
            type: object
            x-kubernetes-validations:
            - fieldPath: .ports
              message: must be set unless the target has hosts
              reason: FieldValueRequired
              rule: has(self.ports) || !has(self.target) || has(self.target.hosts)
          status:
            description: TailnetGrantStatus says whether a grant is in the live policy.
            properties:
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
              hosts:
                description: Hosts has each host that the grant has found, with the
                  namespace that it was meant for.
                items:
                  description: GrantedHost is what a grant was meant for when it found
                    a host.
                  properties:
                    name:
                      description: Name is one of spec.target.hosts.
                      type: string
                    namespace:
                      description: Namespace must hold the host for the grant to open
                        it.
                      type: string
                    web:
                      description: Web is set once the host has had HTTP or TLS routes.
                        From then on, its other ports need spec.ports.
                      type: boolean
                  required:
                  - name
                  - namespace
                  type: object
                type: array
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
