{{- define "weir.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{/* Cluster-wide names carry the namespace, so that two releases of one name do not collide. */}}
{{- define "weir.clusterName" -}}
{{ include "weir.name" . }}-{{ .Release.Namespace }}
{{- end }}

{{- define "weir.image" -}}
{{ .Values.image.repository }}:
{{- if kindIs "string" .Values.image.tag }}{{ .Values.image.tag | default .Chart.AppVersion }}
{{- else }}{{ .Values.image.tag | int64 }}{{ end }}
{{- end }}

{{/* A broker's NetworkPolicy admits the operator by the first of these labels. */}}
{{- define "weir.selector" -}}
app.kubernetes.io/name: weir-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "weir.labels" -}}
{{ include "weir.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "weir.kinds" -}}
[brokers, queues, topics, destinationtemplates, messagequotas, users, connectionfactories, bridges, listeners]
{{- end }}

{{/* What the operator may do in each namespace that it serves. */}}
{{- define "weir.rules" -}}
- apiGroups: [weir.dev]
  resources: {{ include "weir.kinds" . }}
  verbs: [list, watch]
# For the finalizer of deletionPolicy: Delete.
- apiGroups: [weir.dev]
  resources: [queues, topics, bridges, listeners]
  verbs: [patch]
- apiGroups: [weir.dev]
  resources:
    - brokers/status
    - queues/status
    - topics/status
    - messagequotas/status
    - users/status
    - connectionfactories/status
    - bridges/status
    - listeners/status
  verbs: [update]
# It deletes no Secret but a relay's. Some clusters also ask for that right before it may give up one that someone has taken over.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
# For the address and the authority that a User with a ServiceAccount needs.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, create, patch]
# It restarts replicas in an order of its own, and takes a leaving member's pods out of the Service by a label.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch, delete]
# Kubernetes asks for the right to delete an object from anyone who changes its owner.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch, create, patch, delete]
# For the relay of a Bridge with a jms end.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "weir.subjects" -}}
- kind: ServiceAccount
  name: {{ include "weir.name" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
