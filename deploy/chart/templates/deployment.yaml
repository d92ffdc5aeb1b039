apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tailmoor.controller" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailmoor.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "tailmoor.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tailmoor.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tailmoor.controller" . }}
      enableServiceLinks: false
      # The image names its user. OpenShift assigns another, and refuses a Pod that names one.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: {{ include "tailmoor.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/controller]
          args:
            - --namespace=$(POD_NAMESPACE)
            - --agent-image=$(AGENT_IMAGE)
            - {{ printf "--agent-resources=%s" (toJson (default dict .Values.agent.resources)) | quote }}
            {{- if .Values.agent.image }}
            - --hold-agent-image
            {{- end }}
            {{- range .Values.imagePullSecrets }}
            - --agent-image-pull-secret={{ .name }}
            {{- end }}
            {{- if (.Values.standard).ingresses }}
            - --ingresses
            {{- end }}
            {{- if include "tailmoor.loadBalancers" . }}
            - --load-balancers
            {{- end }}
            {{- if (.Values.standard).gateways }}
            - --gateways
            {{- end }}
            - --leader-elect=true
            - --metrics-address=:8080
            - --health-address=:8081
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            - --cluster-domain={{ .Values.clusterDomain }}
            - --poll-interval={{ .Values.pollInterval }}
            {{- with (.Values.metrics.scraper).namespace }}
            - --scraper-namespace={{ . }}
            - --scraper-labels={{ $.Values.metrics.scraper.labels }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # A variable, so that kustomize can rewrite it as it does any image.
            - name: AGENT_IMAGE
              value: {{ default (include "tailmoor.image" .) .Values.agent.image | quote }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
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
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      nodeSelector:
        {{- toYaml (merge (dict "kubernetes.io/os" "linux") (default dict .Values.nodeSelector)) | nindent 8 }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "tailmoor.selector" . | nindent 20 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- with index $.Values $field }}
      {{- toYaml (dict $field .) | nindent 6 }}
      {{- end }}
      {{- end }}
