# Generated from deploy/chart by `make generate`. Do not edit.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailmoor-controller
  namespace: "tailnet-system"
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tailmoor
      app.kubernetes.io/component: controller
      app.kubernetes.io/instance: "tailmoor"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: 8081}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tailmoor-controller
  namespace: "tailnet-system"
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tailmoor
      app.kubernetes.io/component: controller
      app.kubernetes.io/instance: "tailmoor"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tailmoor-controller
  namespace: "tailnet-system"
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailmoor-controller
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
rules:
  - apiGroups: [tsunaro.io]
    resources:
      - tailnets
      - tailnetingresses
      - tailnetegresses
      - tailnetsites
      - tailnetgateways
      - tailnetgrants
    verbs: [get, list, watch, patch]
  - apiGroups: [tsunaro.io]
    resources:
      - tailnets/status
      - tailnetingresses/status
      - tailnetegresses/status
      - tailnetsites/status
      - tailnetgateways/status
      - tailnetgrants/status
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, create, patch, delete]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes,
      backendtlspolicies, referencegrants]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, listenersets/status, httproutes/status, grpcroutes/status,
      tlsroutes/status, tcproutes/status, udproutes/status, backendtlspolicies/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailmoor-ingress-edit
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailmoor-ingress-view
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tailmoor-controller
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tailmoor-controller
subjects:
  - kind: ServiceAccount
    name: tailmoor-controller
    namespace: "tailnet-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tailmoor-controller
  namespace: "tailnet-system"
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [update]
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, create, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tailmoor-controller
  namespace: "tailnet-system"
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tailmoor-controller
subjects:
  - kind: ServiceAccount
    name: tailmoor-controller
    namespace: "tailnet-system"
---
apiVersion: v1
kind: Service
metadata:
  name: tailmoor-metrics
  namespace: "tailnet-system"
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  selector:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailmoor-controller
  namespace: "tailnet-system"
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tailmoor
      app.kubernetes.io/component: controller
      app.kubernetes.io/instance: "tailmoor"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tailmoor
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: "tailmoor"
        app.kubernetes.io/version: "dev"
    spec:
      serviceAccountName: tailmoor-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: "localhost/tailmoor:dev"
          imagePullPolicy: IfNotPresent
          command: [/controller]
          args:
            - --namespace=$(POD_NAMESPACE)
            - --agent-image=$(AGENT_IMAGE)
            - "--agent-resources={\"limits\":{\"memory\":\"256Mi\"},\"requests\":{\"cpu\":\"10m\",\"memory\":\"64Mi\"}}"
            - --ingresses
            - --load-balancers
            - --gateways
            - --leader-elect=true
            - --metrics-address=:8080
            - --health-address=:8081
            - --log-level=info
            - --log-format=json
            - --cluster-domain=cluster.local
            - --poll-interval=10s
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: AGENT_IMAGE
              value: "localhost/tailmoor:dev"
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          startupProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 96Mi
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: tailmoor
                    app.kubernetes.io/component: controller
                    app.kubernetes.io/instance: "tailmoor"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailmoor-ingresses
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  failurePolicy: Fail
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
    - name: keys
      expression: "object.metadata.?annotations.orValue({}).map(k, string(k))"
    - name: oldKeys
      expression: "oldObject == null ? [] : oldObject.metadata.?annotations.orValue({}).map(k, string(k))"
    - name: restricted
      expression: "variables.keys.exists(k, k.startsWith('tsunaro.io/allow-from'))"
    - name: wasRestricted
      expression: "variables.oldKeys.exists(k, k.startsWith('tsunaro.io/allow-from'))"
    - name: classes
      expression: >-
        [string(object.spec.?ingressClassName.orValue('')),
        string(object.metadata.annotations[?'kubernetes.io/ingress.class'].orValue(''))].filter(c, c != '')
    - name: oldClasses
      expression: >-
        oldObject == null ? [] : [string(oldObject.spec.?ingressClassName.orValue('')),
        string(oldObject.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue(''))].filter(c, c != '')
    - name: entered
      expression: >-
        variables.classes.filter(c, variables.restricted && !(variables.wasRestricted && c in variables.oldClasses))
    - name: others
      expression: >-
        variables.entered.filter(c, c.contains('/') || c in ["addon-http-application-routing","alb","ambassador","apisix","avi","caddy","cilium","citrix","contour","gce","gce-internal","gce-multi-cluster","gce-regional-external","gloo","haproxy","higress","istio","kong","nginx","nginx-external","nginx-internal","ngrok","openshift-default","pomerium","public","skipper","tailscale","traefik"])
    - name: unknown
      expression: >-
        variables.keys.filter(k, k.startsWith('tsunaro.io/') && !(k in variables.oldKeys) &&
        !k.startsWith('tsunaro.io/allow-from.') && !(k.substring(11) in [
        'allow-from', 'name', 'tag', 'hostname', 'replicas', 'alias', 'redirect-http', 'identity-headers',
        'request-timeout', 'backend-request-timeout', 'backend-protocol', 'backend-tls-server-name', 'backend-tls-ca',
        'tls-secret', 'issuer', 'cluster-issuer']))
  validations:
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailmoor-ingress-classes
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: networking.k8s.io/v1
    kind: IngressClass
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
    - name: keys
      expression: "object.metadata.?annotations.orValue({}).map(k, string(k))"
    - name: oldKeys
      expression: "oldObject == null ? [] : oldObject.metadata.?annotations.orValue({}).map(k, string(k))"
    - name: restricted
      expression: "variables.keys.exists(k, k.startsWith('tsunaro.io/allow-from'))"
    - name: wasRestricted
      expression: "variables.oldKeys.exists(k, k.startsWith('tsunaro.io/allow-from'))"
    - name: classes
      expression: >-
        [string(object.spec.?ingressClassName.orValue('')),
        string(object.metadata.annotations[?'kubernetes.io/ingress.class'].orValue(''))].filter(c, c != '')
    - name: oldClasses
      expression: >-
        oldObject == null ? [] : [string(oldObject.spec.?ingressClassName.orValue('')),
        string(oldObject.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue(''))].filter(c, c != '')
    - name: entered
      expression: >-
        variables.classes.filter(c, variables.restricted && !(variables.wasRestricted && c in variables.oldClasses))
  validations:
    - expression: "!(params.metadata.name in variables.entered) || params.spec.controller == 'tsunaro.io/ingress'"
      messageExpression: >-
        'tsunaro.io/allow-from would restrict nobody, since the class ' + params.metadata.name + ' is not served by Tailmoor; ' +
        'set spec.ingressClassName to an IngressClass with the controller tsunaro.io/ingress, or remove the annotation'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailmoor-services
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  failurePolicy: Fail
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
    - name: keys
      expression: "object.metadata.?annotations.orValue({}).map(k, string(k))"
    - name: oldKeys
      expression: "oldObject == null ? [] : oldObject.metadata.?annotations.orValue({}).map(k, string(k))"
    - name: restricted
      expression: "variables.keys.exists(k, k.startsWith('tsunaro.io/allow-from'))"
    - name: wasRestricted
      expression: "variables.oldKeys.exists(k, k.startsWith('tsunaro.io/allow-from'))"
    - name: ours
      expression: "object.spec.?loadBalancerClass.orValue('') == 'tsunaro.io/ingress'"
    - name: wasOurs
      expression: "oldObject != null && oldObject.spec.?loadBalancerClass.orValue('') == 'tsunaro.io/ingress'"
    - name: unknown
      expression: >-
        variables.keys.filter(k, k.startsWith('tsunaro.io/') && !(k in variables.oldKeys) && !(k.substring(11) in [
        'allow-from', 'name', 'tag', 'hostname', 'replicas', 'tailnet', 'proxy-protocol']))
  validations:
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailmoor-ingresses
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  policyName: tailmoor-ingresses
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailmoor-ingress-classes
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  policyName: tailmoor-ingress-classes
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailmoor-services
  labels:
    app.kubernetes.io/name: tailmoor
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: "tailmoor"
    app.kubernetes.io/version: "dev"
spec:
  policyName: tailmoor-services
  validationActions: [Deny]
