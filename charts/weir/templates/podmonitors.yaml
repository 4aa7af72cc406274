{{- if .Values.podMonitors.enabled }}
{{- $labels := merge (include "weir.labels" . | fromYaml) .Values.podMonitors.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "weir.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .Values.podMonitors.interval }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-brokers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    {{- if .Values.watchNamespaces }}
    matchNames: {{ toJson .Values.watchNamespaces }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: weir-broker
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitors.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_weir_dev_broker], targetLabel: broker}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_weir_dev_member], targetLabel: member}
{{- end }}
