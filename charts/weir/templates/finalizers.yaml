{{- /*
Deleting a namespace deletes the operator's Role there, while its finalizers still hold resources. Only a ClusterRole
outlives that, so a policy confines what it may change to the listed namespaces.
*/}}
{{- if and .Values.watchNamespaces (dig "finalizers" true .Values.rbac) }}
{{- $name := printf "%s-finalizers" (include "weir.clusterName" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" . | nindent 4 }}
rules:
  - apiGroups: [weir.dev]
    resources: [queues, topics, bridges, listeners]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- include "weir.subjects" . | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [weir.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [queues, topics, bridges, listeners]
  matchConditions:
    - name: operator
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "weir.name" . }}"
  validations:
    - expression: {{ printf "request.namespace in %s" (toJson .Values.watchNamespaces) | quote }}
      message: the operator does not serve this namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
