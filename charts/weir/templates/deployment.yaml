{{- $assignedIds := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $security := .Values.podSecurityContext }}
{{- /* OpenShift refuses the image's own user, and assigns one to a pod that names none. */}}
{{- if and $assignedIds (eq (int $security.runAsUser) 65532) }}
{{- $security = omit $security "runAsUser" "runAsGroup" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "weir.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "weir.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "weir.name" . }}
      enableServiceLinks: false
      securityContext: {{- toYaml $security | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "weir.selector" . | nindent 14 }}
      containers:
        - name: operator
          image: {{ include "weir.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [weir-operator]
          args:
            - --broker-image={{ .Values.brokerImage | default (include "weir.image" .) }}
            - --relay-image={{ .Values.relayImage | default (printf "%s-relay:%s" .Values.image.repository (include "weir.image" . | splitList ":" | last)) }}
            - --broker-image-pull-policy={{ .Values.image.pullPolicy }}
            - --status-interval={{ .Values.statusInterval }}
            {{- with .Values.certificateLifetime }}
            - --certificate-lifetime={{ . }}
            {{- end }}
            {{- if $assignedIds }}
            - --assigned-user-ids
            {{- end }}
            - --lease={{ include "weir.name" . }}
            {{- range .Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: RUST_LOG
              value: {{ .Values.logLevel | quote }}
            # One heap for all threads, so that what one frees another can use.
            - name: MALLOC_ARENA_MAX
              value: "1"
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
