{{- if .Values.podMonitor.enabled }}
{{- if ne .Values.metrics.listen "node" }}
{{- fail "Prometheus cannot reach metrics on loopback; set metrics.listen=node, which shows them to all who reach the node" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "lightpath.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "lightpath.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "lightpath.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
