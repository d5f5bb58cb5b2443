{{- define "lightpath.name" -}}
{{ contains "lightpath" .Release.Name | ternary .Release.Name (print .Release.Name "-lightpath") }}
{{- end }}

{{- define "lightpath.selector" -}}
app.kubernetes.io/name: lightpath
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "lightpath.labels" -}}
{{ include "lightpath.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The agent gives up on a probe after 2 s, and the kubelet waits longer so that it hears why. */}}
{{- define "lightpath.probe" -}}
httpGet:
  {{- if eq .metrics.listen "loopback" }}
  host: 127.0.0.1
  {{- end }}
  port: {{ .metrics.port }}
  path: {{ .path }}
timeoutSeconds: 3
{{- end }}
