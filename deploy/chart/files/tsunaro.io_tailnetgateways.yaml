# Code generated from controller/api/v1alpha1 by "make generate". DO NOT EDIT.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tailnetgateways.tsunaro.io
spec:
  group: tsunaro.io
  names:
    categories:
    - tailmoor
    kind: TailnetGateway
    listKind: TailnetGatewayList
    plural: tailnetgateways
    singular: tailnetgateway
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.hostname
      name: Hostname
      type: string
    - jsonPath: .spec.suspend
      name: Suspended
      type: boolean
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
        description: TailnetGateway is a subnet router that also answers the tailnet's
          DNS zone.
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
            description: TailnetGatewaySpec says what a router routes and answers.
            properties:
              authKeySecretRef:
                description: AuthKeySecretRef names the admin's own pre-auth key.
                  Without it, the controller mints one.
                properties:
                  key:
                    default: TS_AUTHKEY
                    description: Key is the entry in its data.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a data key: letters, digits, ''-'', ''_''
                        and ''.'', not ''.'' alone and not starting with ''..'''
                      rule: self.matches('^[A-Za-z0-9._-]+$') && self != '.' && !self.startsWith('..')
                  name:
                    description: Name is the Secret's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'', starting and ending with a letter or digit'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                required:
                - name
                type: object
              deletionPolicy:
                default: Retain
                description: DeletionPolicy is Retain, which leaves the router serving,
                  or Delete.
                enum:
                - Retain
                - Delete
                type: string
              dns:
                description: DNS is what the node answers.
                properties:
                  address:
                    description: Address is a fixed address for split DNS. The router
                      advertises it and answers it itself.
                    maxLength: 39
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a unicast address that can be routed: not
                        loopback, link-local, multicast or unspecified'
                      rule: '!isIP(self) || ip(self).isGlobalUnicast()'
                    - message: must be one IPv4 or IPv6 address
                      rule: isIP(self)
                  aliasZones:
                    description: AliasZones are answered from the hosts alone.
                    items:
                      description: DNSName is a lower-case DNS name with no trailing
                        dot.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a lower-case DNS name, with no wildcard or
                          trailing dot, and not an address
                        rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                          && !self.matches('(^|[.])[0-9]+$')
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  allowFrom:
                    description: AllowFrom lists who may query.
                    items:
                      description: 'Source is whoever a grant admits: a user, group,
                        tag, autogroup, host, address or prefix.'
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a policy source: group:name, tag:name, autogroup:name,
                          a user such as alice@, a host''s name, an address, or a
                          masked prefix other than a default route'
                        rule: self.matches(r'^([*]|(tag|group|autogroup):[A-Za-z0-9][A-Za-z0-9._@/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*|[A-Za-z0-9][A-Za-z0-9._-]*)$')
                          || isIP(self) || (isCIDR(self) && cidr(self).prefixLength()
                          > 0 && string(cidr(self).masked()) == self)
                    maxItems: 64
                    type: array
                  extraZones:
                    description: ExtraZones are answered from the hosts first, and
                      else forwarded.
                    items:
                      description: ExtraZone is a zone that other resolvers answer.
                      properties:
                        upstreams:
                          description: 'Upstreams are the resolvers: IP addresses,
                            each with a port if it is not 53.'
                          items:
                            maxLength: 47
                            type: string
                            x-kubernetes-validations:
                            - message: must be an IP address with an optional port,
                                such as 10.0.0.53, 10.0.0.53:5353 or [fd00::53]:5353
                              rule: 'isIP(self) || (self.matches(''^([0-9.]+|[[][0-9A-Fa-f]*:[0-9A-Fa-f:]+[]]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$'')
                                && isIP(self.find(self.startsWith(''['') ? ''[0-9A-Fa-f:]+''
                                : ''[0-9.]+'')))'
                          maxItems: 8
                          minItems: 1
                          type: array
                        zone:
                          description: Zone is the zone's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be a lower-case DNS name, with no wildcard
                              or trailing dot, and not an address
                            rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                              && !self.matches('(^|[.])[0-9]+$')
                      required:
                      - upstreams
                      - zone
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - zone
                    x-kubernetes-list-type: map
                  image:
                    description: 'Image is accepted and not used: the agent is the
                      DNS server.'
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image reference such as registry.example.com/agent:1.2
                      rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._/:@+-]*$')
                  serviceClusterIP:
                    description: ServiceClusterIP fixes that Service's address.
                    maxLength: 39
                    type: string
                    x-kubernetes-validations:
                    - message: must be one IPv4 or IPv6 address
                      rule: isIP(self)
                  serviceName:
                    description: ServiceName names the Service that Pods query. Without
                      it, the name is the router's with -dns.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a DNS-1035 label: lower-case letters, digits
                        and ''-'', starting with a letter and not ending in ''-'''
                      rule: self.matches('^[a-z]([a-z0-9-]*[a-z0-9])?$')
                  staticRecords:
                    description: StaticRecords are A, AAAA and CNAME records of the
                      zone. No ingress can claim their names.
                    items:
                      description: StaticRecord is an A, AAAA or CNAME record.
                      properties:
                        address:
                          description: Address makes it an A or AAAA record.
                          maxLength: 39
                          type: string
                          x-kubernetes-validations:
                          - message: must be one IPv4 or IPv6 address
                            rule: isIP(self)
                        name:
                          description: Name is relative to the zone, such as api,
                            or a full name that ends in the zone. @ is the zone itself.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be @ or a lower-case DNS name, with no wildcard
                              or trailing dot, and not an address
                            rule: self == '@' || (self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                              && !self.matches('[.][0-9]+$'))
                        target:
                          description: Target makes it a CNAME record. One without
                            a dot is relative to the zone, and @ is the zone itself.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be @ or a lower-case DNS name, with no wildcard
                              or trailing dot, and not an address
                            rule: self == '@' || (self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                              && !self.matches('[.][0-9]+$'))
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: must have exactly one of address and target
                        rule: has(self.address) != has(self.target)
                    maxItems: 128
                    type: array
                    x-kubernetes-validations:
                    - message: a name that has a target (a CNAME) can have no other
                        record
                      rule: self.all(a, !has(a.target) || self.exists_one(b, b.name
                        == a.name))
                  wildcardAddress:
                    description: WildcardAddress answers the names of the zone that
                      have no record.
                    maxLength: 39
                    type: string
                    x-kubernetes-validations:
                    - message: must be one IPv4 or IPv6 address
                      rule: isIP(self)
                  zone:
                    description: Zone is answered with authority, from the Tailnet's
                      hosts and the static records.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a lower-case DNS name, with no wildcard or
                        trailing dot, and not an address
                      rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                        && !self.matches('(^|[.])[0-9]+$')
                required:
                - zone
                type: object
                x-kubernetes-validations:
                - fieldPath: .staticRecords
                  message: each name must be relative, such as api, or a full name
                    under dns.zone
                  rule: '!has(self.staticRecords) || self.staticRecords.all(r, r.name
                    == self.zone || r.name.endsWith(''.'' + self.zone) || !r.name.endsWith(''.''
                    + self.zone.find(''[^.]+$'')))'
                - fieldPath: .staticRecords
                  message: the zone itself can have an address but no target
                  rule: '!has(self.staticRecords) || self.staticRecords.all(r, !has(r.target)
                    || (r.name != ''@'' && r.name != self.zone))'
                - fieldPath: .staticRecords
                  message: a name must have at most 253 characters with the zone
                  rule: '!has(self.staticRecords) || self.staticRecords.all(r, r.name
                    == ''@'' || r.name == self.zone || r.name.endsWith(''.'' + self.zone)
                    || r.name.size() + self.zone.size() < 253)'
                - fieldPath: .staticRecords
                  message: a name that has a target (a CNAME) can have no other record,
                    in either spelling
                  rule: '!has(self.staticRecords) || self.staticRecords.all(a, a.name
                    == self.zone || a.name.endsWith(''.'' + self.zone) || [a.name
                    + ''.'' + self.zone].all(full, self.staticRecords.all(b, b.name
                    != full || !(has(a.target) || has(b.target)))))'
                - fieldPath: .extraZones
                  message: must not repeat dns.zone
                  rule: '!has(self.extraZones) || self.extraZones.all(z, z.zone !=
                    self.zone)'
                - fieldPath: .aliasZones
                  message: must not repeat dns.zone or one of dns.extraZones
                  rule: '!has(self.aliasZones) || self.aliasZones.all(a, a != self.zone
                    && (!has(self.extraZones) || self.extraZones.all(z, z.zone !=
                    a)))'
              hostname:
                description: Hostname is the node's name.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: 'must be a DNS label: lower-case letters, digits and ''-'',
                    with no ''-'' at either end'
                  rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
              image:
                description: Image replaces the Tailnet's agent image. It must be
                  a Tailmoor image, and not Tailscale's own.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must be an image reference such as registry.example.com/agent:1.2
                  rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._/:@+-]*$')
              replicas:
                default: 1
                description: Replicas is how many nodes offer the routes. Headscale
                  sends traffic to one, and the others stand by.
                format: int32
                maximum: 8
                minimum: 1
                type: integer
              routes:
                description: Routes are what the node advertises.
                properties:
                  advertiseEgressTargets:
                    default: false
                    description: |-
                      AdvertiseEgressTargets adds a host route for each egress target that nothing else covers. Turn
                      it on only if the router's own network leads to those very hosts.
                    type: boolean
                  lan:
                    description: LAN lists the networks to route.
                    items:
                      description: Prefix is a masked IPv4 or IPv6 network other than
                        a default route, such as 10.0.0.0/24.
                      maxLength: 43
                      type: string
                      x-kubernetes-validations:
                      - message: must not overlap the tailnet's own ranges, 100.64.0.0/10
                          and fd7a:115c:a1e0::/48
                        rule: '!isCIDR(self) || cidr(self).prefixLength() == 0 ||
                          !(cidr(''100.64.0.0/10'').containsIP(cidr(self).ip()) ||
                          cidr(self).containsIP(''100.64.0.0'') || cidr(''fd7a:115c:a1e0::/48'').containsIP(cidr(self).ip())
                          || cidr(self).containsIP(''fd7a:115c:a1e0::''))'
                      - message: must be an IPv4 or IPv6 prefix such as 10.0.0.0/24
                        rule: isCIDR(self)
                      - message: 'must be masked: 10.0.0.0/24, not 10.0.0.5/24'
                        rule: '!isCIDR(self) || cidr(self.find(''^[^/]+'') + (self.contains('':'')
                          ? ''/128'' : ''/32'')).containsIP(cidr(self).masked().ip())'
                      - message: must not be a default route
                        rule: '!isCIDR(self) || cidr(self).prefixLength() > 0'
                    maxItems: 128
                    minItems: 1
                    type: array
                required:
                - lan
                type: object
              service:
                description: Service asks for a LoadBalancer Service in front of the
                  DNS server.
                properties:
                  loadBalancerClass:
                    description: LoadBalancerClass picks the load balancer.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be a class name such as example.com/internal
                      rule: self.matches('^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$')
                  loadBalancerIP:
                    description: LoadBalancerIP is the Service's IPv4 address.
                    maxLength: 39
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IPv4 address
                      rule: isIP(self) && ip(self).family() == 4
                  poolLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    description: PoolLabels are set on the Service, for a load balancer
                      that picks its pool by label.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label keys such as team or example.com/team
                      rule: self.all(k, k.matches('^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                    - message: 'values must be label values: at most 63 letters, digits,
                        ''-'', ''_'' and ''.'', starting and ending with a letter
                        or digit'
                      rule: self.all(k, self[k].matches('^([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?$'))
                  tailnetLBCIDR:
                    description: TailnetLBCIDR is the load balancer's range, which
                      the router advertises.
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
                required:
                - loadBalancerIP
                - tailnetLBCIDR
                type: object
                x-kubernetes-validations:
                - fieldPath: .loadBalancerIP
                  message: must lie in tailnetLBCIDR
                  rule: '!isIP(self.loadBalancerIP) || !isCIDR(self.tailnetLBCIDR)
                    || cidr(self.tailnetLBCIDR).containsIP(self.loadBalancerIP)'
              stateSecretRef:
                description: |-
                  StateSecretRef names the Secret that the controller creates for the node's identity. Without it,
                  the name is the router's with -state.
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
              suspend:
                default: true
                description: Suspend stops the controller from creating or changing
                  anything. It does not stop a running Pod.
                type: boolean
              tags:
                default:
                - tag:fabric
                description: Tags are the node's tags.
                items:
                  description: Tag is a tag that a node can carry, such as tag:web.
                  maxLength: 128
                  type: string
                  x-kubernetes-validations:
                  - message: must look like tag:name, where the name is a lower-case
                      letter and then lower-case letters, digits, '-', '_' or '.'
                    rule: self.matches('^tag:[a-z][a-z0-9._-]*$')
                maxItems: 16
                minItems: 1
                type: array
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
            required:
            - dns
            - hostname
            - routes
            - tailnetRef
            type: object
          status:
            description: TailnetGatewayStatus is what a router holds, and what was
              seen of its node.
            properties:
              applied:
                description: Applied is what its agents were last given. The policy
                  keeps to it while the router is not updated.
                properties:
                  dnsAddresses:
                    description: DNSAddresses are those to answer, besides the nodes'
                      own.
                    items:
                      type: string
                    type: array
                  routes:
                    description: Routes are those to advertise.
                    items:
                      type: string
                    type: array
                type: object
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
              dnsAddresses:
                description: DNSAddresses are where peers can query it.
                items:
                  type: string
                type: array
              hostname:
                description: Hostname is the node name that it holds.
                type: string
              ipv4:
                description: IPv4 is the node's tailnet address.
                type: string
              machineKey:
                description: MachineKey is the node's public key, which tells it from
                  one with the same id on another server.
                type: string
              mintedKey:
                description: MintedKey tells which pre-auth key the controller has
                  asked for. It holds no part of the key.
                properties:
                  expiresAt:
                    description: ExpiresAt is written before the key is asked for,
                      so that one whose answer was lost can be found.
                    format: date-time
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  fingerprint:
                    description: Fingerprint is a digest of the key's id and prefix,
                      once Headscale has answered.
                    type: string
                required:
                - expiresAt
                type: object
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
                  description: GatewayReplicaStatus is what one replica of a router
                    holds, and what was seen of it.
                  properties:
                    hostname:
                      description: Hostname is the node name that it holds.
                      type: string
                    ipv4:
                      description: IPv4 is its node's tailnet address.
                      type: string
                    leaving:
                      description: Leaving means that its removal has begun. That
                        is finished even if it is wanted again.
                      type: boolean
                    machineKey:
                      description: MachineKey is its node's public key.
                      type: string
                    mintedKey:
                      description: MintedKey tells which pre-auth key the controller
                        has asked for. It holds no part of the key.
                      properties:
                        expiresAt:
                          description: ExpiresAt is written before the key is asked
                            for, so that one whose answer was lost can be found.
                          format: date-time
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                          type: string
                        fingerprint:
                          description: Fingerprint is a digest of the key's id and
                            prefix, once Headscale has answered.
                          type: string
                      required:
                      - expiresAt
                      type: object
                    nodeId:
                      description: NodeID is Headscale's id of its node.
                      type: string
                    number:
                      description: Number is 1 for the first replica.
                      format: int32
                      type: integer
                    primary:
                      description: Primary means that Headscale sends it the traffic
                        of some route.
                      type: boolean
                    ready:
                      description: Ready says whether it routes and answers as planned,
                        or stands by to.
                      type: boolean
                    reason:
                      description: Reason says why it does not.
                      type: string
                  required:
                  - number
                  - ready
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - number
                x-kubernetes-list-type: map
              routesAdvertised:
                description: RoutesAdvertised are the routes that the node offers.
                items:
                  type: string
                type: array
              routesApproved:
                description: RoutesApproved are those of them that Headscale has approved.
                items:
                  type: string
                type: array
              serviceIP:
                description: ServiceIP is the address that the load balancer gave
                  its Service.
                type: string
              splitDNS:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: SplitDNS has the resolvers of each zone in Headscale's
                  dns.nameservers.split, as its agent was last told.
                type: object
              tags:
                description: Tags are the tags that it holds.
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
        x-kubernetes-validations:
        - fieldPath: .metadata.name
          message: must start with a letter, since Services are named after it
          rule: self.metadata.name.matches('^[a-z]') || (!has(self.spec.service) &&
            has(self.spec.dns.serviceName))
        - fieldPath: .spec.dns.serviceName
          message: must differ from the router's name, which the LoadBalancer Service
            has
          rule: '!has(self.spec.service) || !has(self.spec.dns.serviceName) || self.spec.dns.serviceName
            != self.metadata.name'
        - fieldPath: .metadata.name
          message: must be a DNS label of at most 40 characters
          rule: self.metadata.name.size() <= 40 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
