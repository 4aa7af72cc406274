{{- /* Helm never upgrades what is in a chart's crds folder, so they are templates. Each asks Helm to keep it. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
