{{- if .Values.alerts.enabled }}
{{- $groups := list }}
{{- $known := list }}
{{- range (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
{{- $rules := list }}
{{- range .rules }}
{{- $known = append $known .alert }}
{{- $override := get $.Values.alerts.rules .alert | default dict }}
{{- if dig "enabled" true $override }}
{{- $rules = append $rules (mergeOverwrite . (omit $override "enabled")) }}
{{- end }}
{{- end }}
{{- if $rules }}{{ $groups = append $groups (dict "name" .name "rules" $rules) }}{{ end }}
{{- end }}
{{- range keys .Values.alerts.rules }}
{{- if not (has . $known) }}{{ fail (printf "alerts.rules: there is no alert %s, only %s" . (join ", " $known)) }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}-alerts
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  weir.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
