# Code generated from controller/api/v1alpha1 by "make generate". DO NOT EDIT.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tailnetingresses.tsunaro.io
spec:
  group: tsunaro.io
  names:
    categories:
    - tailmoor
    kind: TailnetIngress
    listKind: TailnetIngressList
    plural: tailnetingresses
    singular: tailnetingress
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.hostname
      name: Hostname
      type: string
    - jsonPath: .status.hosts
      name: Hosts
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
        description: TailnetIngress is a tailnet node, or several replicas of one,
          that publishes Services of the cluster.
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
            description: TailnetIngressSpec says what is published, and to whom.
            properties:
              allowFrom:
                description: AllowFrom lists who may connect.
                items:
                  description: 'Source is whoever a grant admits: a user, group, tag,
                    autogroup, host, address or prefix.'
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be a policy source: group:name, tag:name, autogroup:name,
                      a user such as alice@, a host''s name, an address, or a masked
                      prefix other than a default route'
                    rule: self.matches(r'^([*]|(tag|group|autogroup):[A-Za-z0-9][A-Za-z0-9._@/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*|[A-Za-z0-9][A-Za-z0-9._-]*)$')
                      || isIP(self) || (isCIDR(self) && cidr(self).prefixLength()
                      > 0 && string(cidr(self).masked()) == self)
                maxItems: 64
                minItems: 1
                type: array
              exposes:
                description: Exposes are the published Services.
                items:
                  description: Expose is one published Service.
                  properties:
                    alias:
                      description: Alias also serves the name that the Tailnet's ingressAliasTemplate
                        gives.
                      type: boolean
                    allowFrom:
                      description: AllowFrom lists who, of those that may connect
                        to the node, may use this host. Without it, all of them may.
                      items:
                        description: 'Source is whoever a grant admits: a user, group,
                          tag, autogroup, host, address or prefix.'
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a policy source: group:name, tag:name,
                            autogroup:name, a user such as alice@, a host''s name,
                            an address, or a masked prefix other than a default route'
                          rule: self.matches(r'^([*]|(tag|group|autogroup):[A-Za-z0-9][A-Za-z0-9._@/-]*|[\pL\pN_][\pL\pN!#-)+./:=@^_|~-]*@[\pL0-9.-]*|[A-Za-z0-9][A-Za-z0-9._-]*)$')
                            || isIP(self) || (isCIDR(self) && cidr(self).prefixLength()
                            > 0 && string(cidr(self).masked()) == self)
                      maxItems: 32
                      minItems: 1
                      type: array
                    backend:
                      description: |-
                        Backend is the Service that gets the traffic. An expose with routes may omit it, and then
                        answers other paths with 404.
                      properties:
                        namespace:
                          description: Namespace is the Service's namespace, if not
                            the ingress's.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a DNS label: lower-case letters, digits
                              and ''-'', with no ''-'' at either end'
                            rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
                        port:
                          description: Port is the Service's port.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        protocol:
                          description: 'Protocol is http1, which is the default, or
                            http2, as gRPC needs: h2c, or h2 under tls.'
                          enum:
                          - http1
                          - http2
                          type: string
                        service:
                          description: Service is the Service's name.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a DNS label: lower-case letters, digits
                              and ''-'', with no ''-'' at either end'
                            rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
                        tls:
                          description: TLS makes the agent speak verified TLS to an
                            HTTP backend.
                          properties:
                            caConfigMapRef:
                              description: 'CAConfigMapRef names the only trusted
                                roots: PEM, at most 1 MiB, in the ingress''s namespace.'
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
                                  description: Name is the ConfigMap's name.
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
                            serverName:
                              description: ServerName is sent as SNI, and the certificate
                                must cover it.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be a lower-case DNS name, with no wildcard
                                  or trailing dot, and not an address
                                rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                                  && !self.matches('(^|[.])[0-9]+$')
                          required:
                          - caConfigMapRef
                          - serverName
                          type: object
                      required:
                      - port
                      - service
                      type: object
                    dnsLabel:
                      description: DNSLabel fills {name} in the Tailnet's name templates.
                        Without it, the ingress's name does.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a DNS label: lower-case letters, digits
                          and ''-'', with no ''-'' at either end'
                        rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
                    hosts:
                      description: |-
                        Hosts are names in the Tailnet's dns.domains, or names that its templates give to this namespace.
                        They take the place of the template's name, unless dnsLabel or alias is set too.
                      items:
                        description: Host is a lower-case DNS name, or a wildcard
                          such as *.example.com, where the star is one label.
                        maxLength: 253
                        pattern: ^([*][.])?([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?[.])+[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    identityHeaders:
                      description: IdentityHeaders tells the backends who calls, in
                        the Tailscale-User-* and Tailscale-Node-* headers.
                      type: boolean
                    kubernetesAPI:
                      description: |-
                        KubernetesAPI, in place of a backend, leads to the cluster's own API server, as the caller. Only the ingress
                        kubernetes-api in the controller's namespace can have it, and only if the chart has turned it on.
                      type: boolean
                    mode:
                      default: l4
                      description: Mode is l4, which forwards bytes, or http, which
                        ends TLS and routes by host.
                      enum:
                      - l4
                      - http
                      type: string
                    name:
                      description: Name identifies the expose in the status, logs
                        and metrics.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a DNS label: lower-case letters, digits
                          and ''-'', with no ''-'' at either end'
                        rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
                    port:
                      description: Port is where peers connect. HTTP exposes all have
                        443.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      description: Protocol is that of an L4 expose. Without it, it
                        is TCP.
                      enum:
                      - TCP
                      - UDP
                      type: string
                    proxyProtocol:
                      description: ProxyProtocol tells a TCP backend the caller's
                        address, in a PROXY v2 header.
                      type: boolean
                    routes:
                      description: Routes send some paths to other backends. The longest
                        match wins.
                      items:
                        description: Route sends some paths of an HTTP expose to another
                          backend.
                        properties:
                          backend:
                            description: Backend is the Service that gets these requests.
                            properties:
                              namespace:
                                description: Namespace is the Service's namespace,
                                  if not the ingress's.
                                maxLength: 63
                                type: string
                                x-kubernetes-validations:
                                - message: 'must be a DNS label: lower-case letters,
                                    digits and ''-'', with no ''-'' at either end'
                                  rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
                              port:
                                description: Port is the Service's port.
                                format: int32
                                maximum: 65535
                                minimum: 1
                                type: integer
                              protocol:
                                description: 'Protocol is http1, which is the default,
                                  or http2, as gRPC needs: h2c, or h2 under tls.'
                                enum:
                                - http1
                                - http2
                                type: string
                              service:
                                description: Service is the Service's name.
                                maxLength: 63
                                type: string
                                x-kubernetes-validations:
                                - message: 'must be a DNS label: lower-case letters,
                                    digits and ''-'', with no ''-'' at either end'
                                  rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?$')
                              tls:
                                description: TLS makes the agent speak verified TLS
                                  to an HTTP backend.
                                properties:
                                  caConfigMapRef:
                                    description: 'CAConfigMapRef names the only trusted
                                      roots: PEM, at most 1 MiB, in the ingress''s
                                      namespace.'
                                    properties:
                                      key:
                                        description: Key is the entry in its data.
                                        maxLength: 253
                                        type: string
                                        x-kubernetes-validations:
                                        - message: 'must be a data key: letters, digits,
                                            ''-'', ''_'' and ''.'', not ''.'' alone
                                            and not starting with ''..'''
                                          rule: self.matches('^[A-Za-z0-9._-]+$')
                                            && self != '.' && !self.startsWith('..')
                                      name:
                                        description: Name is the ConfigMap's name.
                                        maxLength: 253
                                        type: string
                                        x-kubernetes-validations:
                                        - message: 'must be an object''s name: lower-case
                                            letters, digits, ''-'' and ''.'', starting
                                            and ending with a letter or digit'
                                          rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                                    required:
                                    - key
                                    - name
                                    type: object
                                  serverName:
                                    description: ServerName is sent as SNI, and the
                                      certificate must cover it.
                                    maxLength: 253
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be a lower-case DNS name, with
                                        no wildcard or trailing dot, and not an address
                                      rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                                        && !self.matches('(^|[.])[0-9]+$')
                                required:
                                - caConfigMapRef
                                - serverName
                                type: object
                            required:
                            - port
                            - service
                            type: object
                          path:
                            description: Path is compared with the request's path,
                              which the backend gets unchanged.
                            maxLength: 256
                            type: string
                            x-kubernetes-validations:
                            - message: must be a path such as /api/v1, without escapes,
                                semicolons, dot segments or empty ones
                              rule: self.startsWith('/') && self.matches("^(/[-A-Za-z0-9._~!$&'()*+,=:@]+)*/?$")
                                && !self.matches('/[.][.]?(/|$)')
                          pathType:
                            default: Prefix
                            description: PathType is Prefix, which matches whole segments,
                              or Exact.
                            enum:
                            - Prefix
                            - Exact
                            type: string
                        required:
                        - backend
                        - path
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - path
                      - pathType
                      x-kubernetes-list-type: map
                      x-kubernetes-validations:
                      - message: must not have one prefix both with and without a
                          final slash
                        rule: self.all(a, a.pathType != 'Prefix' || !a.path.endsWith('/')
                          || !self.exists(b, b.path.size() + 1 == a.path.size() &&
                          b.pathType == 'Prefix' && a.path.startsWith(b.path)))
                    routesFrom:
                      description: |-
                        RoutesFrom is set by the controller on an ingress that it generates. With Ingress, the routes of the hosts
                        come from the Ingresses that name them. With Gateway, all listeners and routes come from the Gateway.
                      enum:
                      - Ingress
                      - Gateway
                      type: string
                    timeouts:
                      description: Timeouts bound HTTP requests.
                      properties:
                        backendRequest:
                          description: BackendRequest bounds the wait for response
                            headers. Without it the agent uses 30s.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration in h, m, s or ms, such as
                              500ms, 1h2m or 0s
                            rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?h|[0-9]{1,7}([.][0-9]{1,3})?(ms|m|s)){1,4}$')
                        request:
                          description: Request bounds the whole exchange. Without
                            it there is no bound.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration in h, m, s or ms, such as
                              500ms, 1h2m or 0s
                            rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?h|[0-9]{1,7}([.][0-9]{1,3})?(ms|m|s)){1,4}$')
                      type: object
                  required:
                  - name
                  - port
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .backend
                    message: is needed unless there are routes
                    reason: FieldValueRequired
                    rule: has(self.backend) || has(self.routesFrom) || (has(self.kubernetesAPI)
                      && self.kubernetesAPI) || (has(self.routes) && self.routes.size()
                      > 0)
                  - fieldPath: .port
                    message: must be 443 with mode http
                    rule: self.mode != 'http' || self.port == 443
                  - fieldPath: .backend.tls
                    message: needs mode http
                    rule: self.mode == 'http' || !has(self.backend) || !has(self.backend.tls)
                  - fieldPath: .timeouts
                    message: needs mode http
                    rule: self.mode == 'http' || !has(self.timeouts)
                  - fieldPath: .dnsLabel
                    message: needs mode http
                    rule: self.mode == 'http' || !has(self.dnsLabel)
                  - fieldPath: .alias
                    message: needs mode http
                    rule: self.mode == 'http' || !has(self.alias) || !self.alias
                  - fieldPath: .protocol
                    message: UDP needs mode l4
                    rule: self.mode != 'http' || !has(self.protocol) || self.protocol
                      == 'TCP'
                  - fieldPath: .proxyProtocol
                    message: needs mode l4 and protocol TCP
                    rule: '!has(self.proxyProtocol) || !self.proxyProtocol || (self.mode
                      != ''http'' && (!has(self.protocol) || self.protocol == ''TCP''))'
                  - fieldPath: .backend.protocol
                    message: needs mode http
                    rule: self.mode == 'http' || !has(self.backend) || !has(self.backend.protocol)
                      || self.backend.protocol == 'http1'
                  - fieldPath: .routes
                    message: needs mode http
                    rule: self.mode == 'http' || !has(self.routes) || self.routes.size()
                      == 0
                  - fieldPath: .allowFrom
                    message: needs mode http
                    rule: self.mode == 'http' || !has(self.allowFrom)
                  - fieldPath: .identityHeaders
                    message: needs mode http
                    rule: self.mode == 'http' || !has(self.identityHeaders) || !self.identityHeaders
                  - fieldPath: .routesFrom
                    message: needs mode http, hosts unless it is Gateway, and no backend,
                      routes, allowFrom or dnsLabel
                    rule: '!has(self.routesFrom) || (self.mode == ''http'' && has(self.hosts)
                      == (self.routesFrom == ''Ingress'') && !has(self.backend) &&
                      !has(self.routes) && !has(self.allowFrom) && !has(self.dnsLabel))'
                  - fieldPath: .kubernetesAPI
                    message: needs mode http, and no backend, routes or routesFrom
                    rule: '!has(self.kubernetesAPI) || !self.kubernetesAPI || (self.mode
                      == ''http'' && !has(self.backend) && !has(self.routes) && !has(self.routesFrom))'
                maxItems: 50
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: port must be unique for each protocol; only HTTP exposes
                    share one, 443
                  rule: self.all(a, a.mode == 'http' || self.exists_one(b, b.port
                    == a.port && (has(b.protocol) && b.protocol == 'UDP') == (has(a.protocol)
                    && a.protocol == 'UDP')))
                - message: dnsLabel must be unique
                  rule: self.all(a, !has(a.dnsLabel) || self.exists_one(b, has(b.dnsLabel)
                    && b.dnsLabel == a.dnsLabel))
                - message: at most one HTTP expose may omit dnsLabel and hosts
                  rule: self.filter(e, e.mode == 'http' && !has(e.dnsLabel) && !has(e.hosts)).size()
                    <= 1
                - message: an expose with routesFrom must be the only one
                  rule: self.size() == 1 || self.all(e, !has(e.routesFrom))
                - message: an expose with kubernetesAPI must be the only one
                  rule: self.size() == 1 || self.all(e, !has(e.kubernetesAPI) || !e.kubernetesAPI)
              hostname:
                description: Hostname is the node's name. Without it, the Tailnet's
                  ingressHostnameTemplate gives one.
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
              redirectHTTP:
                description: RedirectHTTP answers port 80 with a 308 to HTTPS, for
                  the served names.
                type: boolean
              replicas:
                description: |-
                  Replicas is how many nodes serve. Each has its own Deployment, state and hostname, and DNS
                  lists the ready ones. Without it there is one.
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
              suspend:
                description: Suspend makes the agent refuse every caller. The ingress
                  keeps its node, address and names.
                type: boolean
              tag:
                description: Tag is the node's tag. Without it, the Tailnet's ingressTagTemplate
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
              tls:
                description: |-
                  TLS is where the certificate of the HTTP exposes comes from. Without it, the Tailnet's default issuer is used,
                  or else the built-in CA.
                properties:
                  issuerRef:
                    description: IssuerRef names a cert-manager issuer, which is asked
                      for all served names.
                    properties:
                      group:
                        default: cert-manager.io
                        description: Group is cert-manager.io, or an external issuer's
                          API group, such as awspca.cert-manager.io.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be a lower-case DNS name, with no wildcard
                            or trailing dot, and not an address
                          rule: self.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?([.][a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$')
                            && !self.matches('(^|[.])[0-9]+$')
                      kind:
                        default: Issuer
                        description: Kind is Issuer, in the ingress's namespace, ClusterIssuer,
                          or an external issuer's kind.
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
                            digits, ''-'' and ''.'', starting and ending with a letter
                            or digit'
                          rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                    x-kubernetes-validations:
                    - message: kind must be Issuer or ClusterIssuer, unless group
                        names an external issuer's API group
                      rule: self.group != 'cert-manager.io' || self.kind in ['Issuer',
                        'ClusterIssuer']
                  secretName:
                    description: SecretName names a TLS Secret in the ingress's namespace.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'', starting and ending with a letter or digit'
                      rule: self.matches('^[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                type: object
                x-kubernetes-validations:
                - message: must have secretName or issuerRef, never both
                  rule: '!has(self.secretName) || !has(self.issuerRef)'
              updateStrategy:
                description: UpdateStrategy says how an edit of an HTTP expose reaches
                  the agents. Without it, it is Retire.
                enum:
                - Retire
                - Live
                type: string
            required:
            - allowFrom
            - exposes
            - tailnetRef
            type: object
            x-kubernetes-validations:
            - fieldPath: .tls
              message: needs an expose with mode http
              rule: '!has(self.tls) || self.exposes.exists(e, e.mode == ''http'')'
            - fieldPath: .redirectHTTP
              message: needs an expose with mode http
              rule: '!has(self.redirectHTTP) || !self.redirectHTTP || self.exposes.exists(e,
                e.mode == ''http'')'
            - fieldPath: .redirectHTTP
              message: takes TCP port 80, which an expose has too
              rule: '!has(self.redirectHTTP) || !self.redirectHTTP || self.exposes.all(e,
                e.port != 80 || (has(e.protocol) && e.protocol == ''UDP''))'
          status:
            description: TailnetIngressStatus is what an ingress holds, and what was
              seen of its agent.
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
              dnsName:
                description: DNSName is its main DNS name.
                type: string
              exposes:
                description: Exposes has an entry for each expose, or with routesFrom
                  for each host or each of a Gateway's listeners.
                items:
                  description: ExposeStatus is what was seen of one expose.
                  properties:
                    backend:
                      description: Backend is the host and port that the agent dials.
                      type: string
                    dnsAliases:
                      description: DNSAliases are its other names.
                      items:
                        type: string
                      type: array
                    dnsName:
                      description: DNSName is the name that it serves.
                      type: string
                    listenPort:
                      description: ListenPort is where peers connect.
                      format: int32
                      type: integer
                    name:
                      description: Name is the expose's name.
                      type: string
                    reachable:
                      description: Reachable is the result of the last probe, if there
                        was one.
                      type: boolean
                    reason:
                      description: Reason says what is wrong with it.
                      type: string
                    tlsReady:
                      description: TLSReady says whether an HTTP expose has a usable
                        certificate.
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
              hostname:
                description: Hostname is the node name that it holds.
                type: string
              hosts:
                description: Hosts are the DNS names that it holds, aliases included.
                items:
                  type: string
                type: array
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
              suspendedGeneration:
                description: |-
                  SuspendedGeneration is a generation that is treated as if it had spec.suspend. The controller sets it on an
                  ingress that it made for an Ingress or a Service, while the API server refuses to let it change the spec.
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
              tlsNotAfter:
                description: TLSNotAfter is when the certificate runs out.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              tlsSecretName:
                description: TLSSecretName is the Secret that has the certificate.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.exposes
          message: dnsLabel must be unique, and the HTTP expose that omits it already
            has the ingress's name
          rule: self.spec.exposes.all(e, e.mode != 'http' || has(e.dnsLabel) || has(e.hosts))
            || self.spec.exposes.all(e, !has(e.dnsLabel) || e.dnsLabel != self.metadata.name)
        - fieldPath: .metadata.name
          message: must be a DNS label of at most 40 characters
          rule: self.metadata.name.size() <= 40 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
