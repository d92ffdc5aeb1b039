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
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [tsunaro.io]
    resources: [tailnetingresses]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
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
        runAsUser: 65532
        runAsGroup: 65532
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
