# Code generated from controller/api/v1alpha1 by "make generate". DO NOT EDIT.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tailnetsites.tsunaro.io
spec:
  group: tsunaro.io
  names:
    categories:
    - tailmoor
    kind: TailnetSite
    listKind: TailnetSiteList
    plural: tailnetsites
    singular: tailnetsite
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.tailnetRef.name
      name: Tailnet
      type: string
    - jsonPath: .spec.owner
      name: Owner
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: TailnetSite is a network behind subnet routers, whose routes
          the controller approves.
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
            description: TailnetSiteSpec says which networks a site has, and who routes
              them.
            properties:
              advertisedBy:
                description: AdvertisedBy picks the routers. Without it, the Tailnet's
                  policy.routeApprovers do.
                properties:
                  tags:
                    description: Tags pick every node that carries one of them.
                    items:
                      description: Tag is a tag that a node can carry, such as tag:web.
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: must look like tag:name, where the name is a lower-case
                          letter and then lower-case letters, digits, '-', '_' or
                          '.'
                        rule: self.matches('^tag:[a-z][a-z0-9._-]*$')
                    maxItems: 16
                    type: array
                type: object
              description:
                description: Description is for people.
                maxLength: 1024
                type: string
              owner:
                description: Owner is whom to ask about the site. Conflict messages
                  name it.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be one line of text
                  rule: '!self.matches(''[[:cntrl:]]'')'
              prefixes:
                description: Prefixes are the routes to approve.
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
              tailnetRef:
                description: TailnetRef names the Tailnet that the site is part of.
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
            required:
            - owner
            - prefixes
            - tailnetRef
            type: object
          status:
            description: TailnetSiteStatus is what a site holds, and what was seen
              of its routers.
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
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              prefixes:
                description: Prefixes are the networks that it holds.
                items:
                  type: string
                type: array
              routesAdvertised:
                description: RoutesAdvertised are the prefixes that one of its routers
                  offers.
                items:
                  type: string
                type: array
              routesApproved:
                description: RoutesApproved are those of them that Headscale has approved.
                items:
                  type: string
                type: array
              tailnet:
                description: Tailnet is the Tailnet in which the claims of this status
                  are held.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
