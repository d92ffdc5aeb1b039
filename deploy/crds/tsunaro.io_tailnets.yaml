# Code generated from controller/api/v1alpha1 by "make generate". DO NOT EDIT.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tailnets.tsunaro.io
spec:
  group: tsunaro.io
  names:
    categories:
    - tailmoor
    kind: Tailnet
    listKind: TailnetList
    plural: tailnets
    singular: tailnet
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.server
      name: Server
      type: string
    - jsonPath: .status.conditions[?(@.type=="ApiKeyValid")].status
      name: APIKey
      type: string
    - jsonPath: .status.conditions[?(@.type=="HeadscaleCompatible")].status
      name: Compat
      type: string
    - jsonPath: .status.conditions[?(@.type=="PolicyApplied")].reason
      name: Policy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Tailnet is one Headscale server, with the defaults and limits
          for everything that joins it.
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
            description: TailnetSpec says where Headscale is and how agents join it.
            properties:
              apiKeyLifetime:
                default: 720h
                description: APIKeyLifetime is how long a working API key lasts. It
                  is renewed halfway.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be at least 1h
                  rule: '!self.matches(''^([0-9]+([.][0-9]+)?(h|ms|m|s))+$'') || duration(self)
                    >= duration(''1h'')'
                - message: must be a duration in h, m, s or ms, such as 500ms, 1h2m
                    or 0s
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?h|[0-9]{1,7}([.][0-9]{1,3})?(ms|m|s)){1,4}$')
              apiSecretRef:
                description: APISecretRef names the bootstrap API key, in the controller's
                  namespace. It is never written.
                properties:
                  key:
                    default: apiKey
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
              apiUrl:
                description: |-
                  APIURL is where the controller calls Headscale's REST API, if not at the server. It may be http://, and
                  may have a path.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an https:// or http:// URL with no credentials,
                    query or fragment
                  rule: self.matches('^https?://([A-Za-z0-9][A-Za-z0-9._-]*|[[][0-9A-Fa-f:.]+[]])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9._~%/-]*)?$')
                    && isURL(self)
              authKeyLifetime:
                default: 168h
                description: AuthKeyLifetime is how long a pre-auth key lasts.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be more than 0s
                  rule: self.matches('[1-9]')
                - message: must be a duration in h, m, s or ms, such as 500ms, 1h2m
                    or 0s
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?h|[0-9]{1,7}([.][0-9]{1,3})?(ms|m|s)){1,4}$')
              ca:
                description: |-
                  CA rotates the built-in CA, which signs for HTTP ingresses that have no other certificate source. With it,
                  the root is made at once. Without it, the root is made when the first ingress needs it.
                properties:
                  generation:
                    default: 1
                    description: Generation numbers the root's key. Raising it makes
                      a new key, and a new root for clients to trust.
                    format: int32
                    minimum: 1
                    type: integer
                  overlap:
                    default: 2160h
                    description: Overlap is how long after a rotation clients get
                      by with the root from before it. It can be changed afterwards.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m, s or ms, such as 500ms,
                        1h2m or 0s
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?h|[0-9]{1,7}([.][0-9]{1,3})?(ms|m|s)){1,4}$')
                type: object
              caConfigMapRef:
                description: |-
                  CAConfigMapRef names the PEM bundle that verifies server and apiUrl in place of the system's roots.
                  Relays are verified by either.
                properties:
                  key:
                    description: Key is the entry in its data.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a data key: letters, digits, ''-'', ''_''
                        and ''.'', not ''.'' alone and not starting with ''..'''
                      rule: self.matches('^[A-Za-z0-9._-]+$') && self != '.' && !self.startsWith('..')
                  name:
                    description: Name is the ConfigMap's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'', starting and ending with a letter or digit'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                required:
                - key
                - name
                type: object
              defaults:
                description: Defaults fill in what an ingress leaves out.
                properties:
                  tls:
                    description: TLS is the certificate source of HTTP ingresses that
                      name none.
                    properties:
                      issuerRef:
                        description: IssuerRef names the cert-manager issuer. Without
                          it, the built-in CA signs.
                        properties:
                          group:
                            default: cert-manager.io
                            description: Group is cert-manager.io, or an external
                              issuer's API group, such as awspca.cert-manager.io.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a lower-case DNS name, with no wildcard
                                or trailing dot, and not an address
                              rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                                && !self.matches('(^|[.])[0-9]+$')
                          kind:
                            default: Issuer
                            description: Kind is Issuer, in the ingress's namespace,
                              ClusterIssuer, or an external issuer's kind.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: must be a kind such as ClusterIssuer
                              rule: self.matches('^[A-Z][A-Za-z0-9]*$')
                          name:
                            description: Name is the issuer's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be an object''s name: lower-case letters,
                                digits, ''-'' and ''.'', starting and ending with
                                a letter or digit'
                              rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: kind must be Issuer or ClusterIssuer, unless group
                            names an external issuer's API group
                          rule: self.group != 'cert-manager.io' || self.kind in ['Issuer',
                            'ClusterIssuer']
                    type: object
                type: object
              dns:
                description: DNS says which names ingresses get, and where they are
                  published.
                properties:
                  domains:
                    description: Domains let namespaces use other names than those
                      that the templates give them.
                    items:
                      description: Domain is a DNS name that some namespaces may use,
                        with every name under it.
                      properties:
                        name:
                          description: Name is the domain, such as example.com.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be a lower-case DNS name, with no wildcard
                              or trailing dot, and not an address
                            rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                              && !self.matches('(^|[.])[0-9]+$')
                        namespaces:
                          description: Namespaces has globs. Ingresses in those namespaces
                            may use the domain.
                          items:
                            maxLength: 63
                            pattern: ^[a-z0-9*?-]+$
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                        shared:
                          description: |-
                            Shared lets the Ingresses of these namespaces have paths on each other's hosts. The namespace that had a
                            host first runs its node, and so can see all of its traffic.
                          type: boolean
                      required:
                      - name
                      - namespaces
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  hostsConfigMap:
                    description: |-
                      HostsConfigMap, in the controller's namespace, is where the names are published, in its entry "hosts".
                      Its entry "local-hosts" has only the aliases of egresses, for Pods.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'', starting and ending with a letter or digit'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                  ingressAliasTemplate:
                    description: IngressAliasTemplate gives a second name to the exposes
                      that ask for one.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must have {name} in it
                      rule: self.contains('{name}')
                    - message: must be a lower-case DNS name that ends in a literal
                        zone of two labels or more, with no other placeholders than
                        {name} and {namespace}
                      rule: self.matches('^(([a-z0-9]|[{]name(space)?[}])(-*([a-z0-9]|[{]name(space)?[}]))*[.])+[a-z0-9](-*[a-z0-9])*[.][a-z0-9](-*[a-z0-9])*$')
                        && !self.matches('[a-z0-9-]{64}|[.][0-9]+$')
                  ingressNameTemplate:
                    description: |-
                      IngressNameTemplate gives ingresses their DNS names. An HTTP expose without hosts needs it, or
                      magicDNSDomain.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must have {name} in it
                      rule: self.contains('{name}')
                    - message: must be a lower-case DNS name that ends in a literal
                        zone of two labels or more, with no other placeholders than
                        {name} and {namespace}
                      rule: self.matches('^(([a-z0-9]|[{]name(space)?[}])(-*([a-z0-9]|[{]name(space)?[}]))*[.])+[a-z0-9](-*[a-z0-9])*[.][a-z0-9](-*[a-z0-9])*$')
                        && !self.matches('[a-z0-9-]{64}|[.][0-9]+$')
                  magicDNSDomain:
                    description: |-
                      MagicDNSDomain is Headscale's dns.base_domain. With it, an ingress is also served at its node's name in
                      MagicDNS, which is its hostname under this domain.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a lower-case DNS name, with no wildcard or
                        trailing dot, and not an address
                      rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                        && !self.matches('(^|[.])[0-9]+$')
                type: object
                x-kubernetes-validations:
                - fieldPath: .ingressAliasTemplate
                  message: needs ingressNameTemplate
                  rule: '!has(self.ingressAliasTemplate) || has(self.ingressNameTemplate)'
                - fieldPath: .ingressAliasTemplate
                  message: must end in the same zone as ingressNameTemplate
                  rule: '!has(self.ingressAliasTemplate) || !has(self.ingressNameTemplate)
                    || self.ingressAliasTemplate.endsWith(self.ingressNameTemplate.find(''[.][^{}]+$''))'
                - fieldPath: .magicDNSDomain
                  message: must lie outside the zone of ingressNameTemplate, because
                    clients look up all names under it in MagicDNS
                  rule: '!has(self.magicDNSDomain) || !has(self.ingressNameTemplate)
                    || !(''.'' + self.magicDNSDomain).endsWith(self.ingressNameTemplate.find(''[.][^{}]+$''))'
              headscale:
                description: Headscale holds notes on the server.
                properties:
                  ref:
                    description: Ref must be empty.
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be empty: Headscale is named by server'
                      rule: self.size() == 0
                  version:
                    description: Version is for people. Compatibility is found out
                      from the server's answers.
                    maxLength: 64
                    type: string
                type: object
              hostnameTemplate:
                default: egress-{name}
                description: HostnameTemplate gives the hostname of an egress that
                  sets none.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be a DNS label with {name} in it, and no other placeholder
                    than {namespace}
                  rule: self.matches('^([a-z0-9]|[{]name(space)?[}])(-*([a-z0-9]|[{]name(space)?[}]))*$')
                    && self.contains('{name}')
              ingressHostnameTemplate:
                default: ingress-{namespace}-{name}
                description: IngressHostnameTemplate gives the hostname of an ingress
                  that sets none.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be a DNS label with {name} in it, and no other placeholder
                    than {namespace}
                  rule: self.matches('^([a-z0-9]|[{]name(space)?[}])(-*([a-z0-9]|[{]name(space)?[}]))*$')
                    && self.contains('{name}')
              ingressTagAllowlist:
                description: |-
                  IngressTagAllowlist has globs, one of which an ingress's tag must match. {namespace} stands for
                  the ingress's own. Without it, the glob is ingressTagTemplate with * for {name}.
                items:
                  maxLength: 128
                  type: string
                  x-kubernetes-validations:
                  - message: must be a glob over tags, such as tag:{namespace}-*
                    rule: self.matches('^tag:([a-z0-9._*?-]|[{]namespace[}])+$')
                maxItems: 64
                type: array
              ingressTagTemplate:
                default: tag:ingress-{namespace}.{name}
                description: IngressTagTemplate gives the tag of an ingress that sets
                  none.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: must be a lower-case tag:name with {name} in it, and no
                    other placeholder than {namespace}
                  rule: self.matches('^tag:([a-z]|[{]name(space)?[}])([a-z0-9._-]|[{]name(space)?[}])*$')
                    && self.contains('{name}')
              insecureHTTP:
                description: InsecureHTTP allows an http:// server.
                type: boolean
              policy:
                default: {}
                description: Policy says how the tailnet's policy is rendered, and
                  whether it is written.
                properties:
                  baseConfigMap:
                    description: BaseConfigMap, in the controller's namespace, has
                      the admin's own policy as HuJSON under the key policy.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must have at most 244 characters, to leave room for
                        -rendered and -previous
                      rule: self.size() <= 244
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'', starting and ending with a letter or digit'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                  ingressSourceAllowlist:
                    description: |-
                      IngressSourceAllowlist has globs, one of which each entry of an ingress's allowFrom must match.
                      Without it, no source is allowed if baseConfigMap is set, and any source otherwise.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a glob over policy sources, such as group:*
                        rule: self.matches(r'^[\pL\pN!#-+./:=?@^_|~-]+$')
                      - message: matches no source; to allow all of its kind, end
                          it with *, as in group:*
                        rule: '!self.matches(''^(group|tag|autogroup):$'')'
                      - message: must not be a bare *, which would allow every source
                        rule: '!self.matches(''^[*?]+$'')'
                    maxItems: 128
                    type: array
                  mode:
                    default: DryRun
                    description: Mode is DryRun, which only renders, or Apply, which
                      also writes Headscale and needs baseConfigMap.
                    enum:
                    - DryRun
                    - Apply
                    type: string
                  overwriteHash:
                    description: |-
                      OverwriteHash lets the first write remove entries that Headscale has and the render lacks, or take
                      over from another writer. It must be the status.policy.liveHash of the policy that is to be overwritten.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: must be a hash as status.policy.liveHash shows it
                      rule: self.matches('^[0-9a-f]*$')
                  renderedConfigMap:
                    description: RenderedConfigMap gets the render, for review. Without
                      it, the name is the base's with -rendered.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'', starting and ending with a letter or digit'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                  routeApprovers:
                    description: RouteApprovers approve the routes that have no advertiser
                      of their own.
                    items:
                      description: Owner is a user, group or tag that the policy lets
                        own a tag or approve a route.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be group:name, tag:name or a user such as alice@
                        rule: self.matches(r'^((tag|group):[A-Za-z0-9][A-Za-z0-9._@/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*)$')
                    maxItems: 64
                    type: array
                  tagOwners:
                    description: TagOwners own the generated tags.
                    items:
                      description: Owner is a user, group or tag that the policy lets
                        own a tag or approve a route.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be group:name, tag:name or a user such as alice@
                        rule: self.matches(r'^((tag|group):[A-Za-z0-9][A-Za-z0-9._@/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*)$')
                    maxItems: 64
                    type: array
                type: object
                x-kubernetes-validations:
                - fieldPath: .baseConfigMap
                  message: must be set when mode is Apply, since nothing is written
                    without a base policy
                  reason: FieldValueRequired
                  rule: has(self.baseConfigMap) || !has(self.mode) || self.mode !=
                    'Apply'
                - fieldPath: .tagOwners
                  message: must not be empty when baseConfigMap is set
                  reason: FieldValueRequired
                  rule: '!has(self.baseConfigMap) || (has(self.tagOwners) && self.tagOwners.size()
                    > 0)'
                - fieldPath: .routeApprovers
                  message: must not be empty when baseConfigMap is set
                  reason: FieldValueRequired
                  rule: '!has(self.baseConfigMap) || (has(self.routeApprovers) &&
                    self.routeApprovers.size() > 0)'
                - fieldPath: .renderedConfigMap
                  message: must be neither the base nor its -previous copy
                  rule: '!has(self.baseConfigMap) || !has(self.renderedConfigMap)
                    || (self.renderedConfigMap != self.baseConfigMap && self.renderedConfigMap
                    != self.baseConfigMap + ''-previous'')'
              proxy:
                default: {}
                description: Proxy holds the defaults of agent Pods.
                properties:
                  accessLog:
                    description: |-
                      AccessLog has ingresses and egresses log each request, connection and UDP flow, without queries or headers.
                      A change restarts nothing.
                    type: boolean
                  env:
                    description: Env is added to the environment of agents, such as
                      HTTPS_PROXY for the way to Headscale and the relays.
                    items:
                      description: EnvVar is a variable in an agent's environment.
                      properties:
                        name:
                          description: Name is the variable's name.
                          maxLength: 128
                          type: string
                          x-kubernetes-validations:
                          - message: must be a variable's name, such as HTTPS_PROXY
                            rule: self.matches('^[A-Za-z_][A-Za-z0-9_]*$')
                          - message: must not be a variable that the controller sets
                            rule: self != 'TAILMOOR_POD_UID' && !self.startsWith('TAILMOOR_MARKER_')
                        value:
                          description: Value is its value. Whoever can read an agent's
                            Pod can read it.
                          maxLength: 4096
                          type: string
                          x-kubernetes-validations:
                          - message: must be one line
                            rule: '!self.contains(''\n'')'
                        valueFrom:
                          description: ValueFrom takes the value from a Secret.
                          properties:
                            secretKeyRef:
                              description: SecretKeyRef names a Secret in each agent's
                                own namespace.
                              properties:
                                key:
                                  description: Key is the entry in its data.
                                  maxLength: 253
                                  type: string
                                  x-kubernetes-validations:
                                  - message: 'must be a data key: letters, digits,
                                      ''-'', ''_'' and ''.'', not ''.'' alone and
                                      not starting with ''..'''
                                    rule: self.matches('^[A-Za-z0-9._-]+$') && self
                                      != '.' && !self.startsWith('..')
                                name:
                                  description: Name is the Secret's name.
                                  maxLength: 253
                                  type: string
                                  x-kubernetes-validations:
                                  - message: 'must be an object''s name: lower-case
                                      letters, digits, ''-'' and ''.'', starting and
                                      ending with a letter or digit'
                                    rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: must have value or valueFrom, never both
                        rule: '!has(self.value) || !has(self.valueFrom)'
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  image:
                    description: Image is the agent's image. Without it, agents use
                      the controller's.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image reference such as registry.example.com/agent:1.2
                      rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._/:@+-]*$')
                  imagePullSecrets:
                    description: ImagePullSecrets names Secrets in each agent's own
                      namespace. Without it, they are the controller's.
                    items:
                      description: ObjectName is the name of a Kubernetes object.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be an object''s name: lower-case letters, digits,
                          ''-'' and ''.'', starting and ending with a letter or digit'
                        rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                    maxItems: 16
                    type: array
                  mtu:
                    default: 1280
                    description: MTU is that of the agent's tunnel.
                    format: int32
                    maximum: 1500
                    minimum: 576
                    type: integer
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    description: NodeSelector is passed to agent Pods.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label keys such as team or example.com/team
                      rule: self.all(k, k.matches('^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                    - message: 'values must be label values: at most 63 letters, digits,
                        ''-'', ''_'' and ''.'', starting and ending with a letter
                        or digit'
                      rule: self.all(k, self[k].matches('^([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?$'))
                  podAnnotations:
                    additionalProperties:
                      type: string
                    description: PodAnnotations are added to agent Pods.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be annotation keys such as team or example.com/team
                      rule: self.all(k, k.matches('^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                  podLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    description: PodLabels are added to agent Pods.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label keys such as team or example.com/team
                      rule: self.all(k, k.matches('^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'))
                    - message: 'values must be label values: at most 63 letters, digits,
                        ''-'', ''_'' and ''.'', starting and ending with a letter
                        or digit'
                      rule: self.all(k, self[k].matches('^([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?$'))
                  priorityClassName:
                    description: PriorityClassName is passed to agent Pods.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'', starting and ending with a letter or digit'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                  probeInterval:
                    default: 5m
                    description: ProbeInterval is how often an agent probes its backends
                      or targets. 0s stops the probes.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m, s or ms, such as 500ms,
                        1h2m or 0s
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?h|[0-9]{1,7}([.][0-9]{1,3})?(ms|m|s)){1,4}$')
                  resources:
                    description: Resources are those of each agent that has none of
                      its own. They replace the controller's defaults whole.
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
                  tcpWindowKiB:
                    description: |-
                      TCPWindowKiB is the most that one TCP connection with a peer has under way in each direction.
                      A stream moves at most one window per round trip. Without it, each agent sizes it from its memory limit.
                    format: int32
                    maximum: 32768
                    minimum: 64
                    type: integer
                  tolerations:
                    description: Tolerations are passed to agent Pods.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    maxItems: 64
                    type: array
                  wireguardPort:
                    description: WireGuardPort is the UDP port on which each agent's
                      Pod takes direct connections. Without it, an agent picks one.
                    format: int32
                    maximum: 65535
                    minimum: 1024
                    type: integer
                    x-kubernetes-validations:
                    - message: must not be 5353, on which a router's Pod answers DNS
                      rule: self != 5353
                type: object
              reservedNetworks:
                description: ReservedNetworks is address space that no site may claim.
                items:
                  description: ReservedNetwork is address space that no site may claim.
                  properties:
                    name:
                      description: Name appears in the message of a site that overlaps
                        it.
                      maxLength: 128
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be one line of text
                        rule: '!self.matches(''[[:cntrl:]]'')'
                    prefixes:
                      description: Prefixes are its networks.
                      items:
                        description: Prefix is a masked IPv4 or IPv6 network other
                          than a default route, such as 10.0.0.0/24.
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
                  required:
                  - name
                  - prefixes
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              server:
                description: Server is the URL at which nodes log in to Headscale.
                  It has no path.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must have no path, because nodes always connect to /ts2021
                    at the root of the host; only apiUrl may have one
                  optionalOldSelf: true
                  rule: '!self.matches(''^https?://[^/]+/.'') || (oldSelf.hasValue()
                    && oldSelf.value() == self)'
                - message: must be an https:// or http:// URL with no credentials,
                    query or fragment
                  rule: self.matches('^https?://([A-Za-z0-9][A-Za-z0-9._-]*|[[][0-9A-Fa-f:.]+[]])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9._~%/-]*)?$')
                    && isURL(self)
              tagTemplate:
                default: tag:egress-{name}
                description: TagTemplate gives the tag of an egress that sets none.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: must be a lower-case tag:name with {name} in it, and no
                    other placeholder than {namespace}
                  rule: self.matches('^tag:([a-z]|[{]name(space)?[}])([a-z0-9._-]|[{]name(space)?[}])*$')
                    && self.contains('{name}')
              trustedNamespaces:
                description: |-
                  TrustedNamespaces has globs. Whoever can read an ingress's key can join the tailnet with its tag.
                  So if the policy lets that tag reach other nodes, by allowing everything or through a wildcard
                  source, only an ingress in one of these namespaces gets its first key.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: must be a glob over namespaces, such as team-*
                    rule: self.matches('^[a-z0-9*?-]+$')
                maxItems: 256
                type: array
            required:
            - apiSecretRef
            - server
            type: object
            x-kubernetes-validations:
            - fieldPath: .server
              message: must be https:// unless insecureHTTP is true
              rule: '!self.server.startsWith(''http://'') || (has(self.insecureHTTP)
                && self.insecureHTTP)'
          status:
            description: TailnetStatus is what the controller saw of Headscale and
              did to its policy.
            properties:
              apiKeyExpiresAt:
                description: APIKeyExpiresAt is when the working API key runs out.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              ca:
                description: CA describes the root of the built-in CA, once there
                  is one.
                properties:
                  domains:
                    description: Domains are all that it can vouch for, each with
                      the names under it.
                    items:
                      type: string
                    type: array
                  generation:
                    description: Generation is that of its key.
                    format: int32
                    type: integer
                  notAfter:
                    description: NotAfter is when it runs out.
                    format: date-time
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  overlapEnds:
                    description: OverlapEnds is when the root from before the last
                      rotation stops working, if that is still to come.
                    format: date-time
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  root:
                    description: Root is the certificate for clients to trust, as
                      PEM.
                    type: string
                  secretName:
                    description: SecretName names the Secret, in the controller's
                      namespace, that has it and its key.
                    type: string
                required:
                - domains
                - generation
                - notAfter
                - root
                - secretName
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
              controller:
                description: Controller says where the controller that wrote this
                  status runs.
                properties:
                  lease:
                    description: Lease names the Lease there that it holds while it
                      works. It is empty without leader election.
                    type: string
                  namespace:
                    description: Namespace is the controller's own.
                    type: string
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              policy:
                description: Policy compares the render with what is live.
                properties:
                  appliedAt:
                    description: AppliedAt is when that was.
                    format: date-time
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  appliedHash:
                    description: AppliedHash is the hash of the last render that Headscale
                      accepted.
                    type: string
                  generated:
                    description: Generated counts the entries that the objects imply.
                    properties:
                      grants:
                        description: Grants counts grants.
                        format: int32
                        type: integer
                      routes:
                        description: Routes counts entries of autoApprovers.routes.
                        format: int32
                        type: integer
                      tags:
                        description: Tags counts entries of tagOwners.
                        format: int32
                        type: integer
                    type: object
                  liveHash:
                    description: LiveHash is the hash of the policy that Headscale
                      has.
                    type: string
                  rejected:
                    description: Rejected lists the objects that are left out because
                      Headscale refuses their entries.
                    items:
                      description: RejectedObject is an object whose policy entries
                        Headscale refuses.
                      properties:
                        kind:
                          description: Kind is the object's kind.
                          type: string
                        message:
                          description: Message is Headscale's objection.
                          type: string
                        name:
                          description: Name is its name.
                          type: string
                        namespace:
                          description: Namespace is its namespace, if it has one.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  renderedHash:
                    description: RenderedHash is the hash of the latest render.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .metadata.name
          message: must have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
