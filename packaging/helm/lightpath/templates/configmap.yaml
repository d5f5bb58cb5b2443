apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lightpath.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "lightpath.labels" . | nindent 4 }}
data:
  agent.yaml: |
    key_file: /etc/lightpath/key/fabric.key
    {{- with .Values.config }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
