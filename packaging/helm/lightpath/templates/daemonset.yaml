{{- $onNode := eq .Values.metrics.listen "node" }}
{{- $tag := required "image.tag is not set; give the version that `make image` printed" .Values.image.tag -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "lightpath.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "lightpath.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "lightpath.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two agents cannot share an interface.
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "lightpath.labels" . | nindent 8 }}
      annotations:
        # A new config replaces the pods.
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ print .Values.image.repository ":" $tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --config=/etc/lightpath/config/agent.yaml
            - --name=$(NODE_NAME)
            - {{ print "--port=" (join "," .Values.ports) | quote }}
            - --metrics={{ $onNode | ternary "[$(NODE_ADDRESS)]" "127.0.0.1" }}:{{ .Values.metrics.port }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- if $onNode }}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
            {{- end }}
          startupProbe:
            {{- include "lightpath.probe" (dict "metrics" .Values.metrics "path" "/healthz") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            {{- include "lightpath.probe" (dict "metrics" .Values.metrics "path" "/healthz") | nindent 12 }}
          readinessProbe:
            {{- include "lightpath.probe" (dict "metrics" .Values.metrics "path" "/readyz") | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: key, mountPath: /etc/lightpath/key, readOnly: true}
            - {name: config, mountPath: /etc/lightpath/config, readOnly: true}
            - {name: run, mountPath: /run/lightpath}
            - {name: state, mountPath: /var/lib/lightpath-agent}
            {{- if .Values.podNames }}
            - {name: cni-results, mountPath: /var/lib/cni/results, readOnly: true}
            {{- end }}
      volumes:
        - name: key
          secret:
            secretName: {{ quote .Values.key.secretName }}
            # 0400
            defaultMode: 256
            items:
              - {key: {{ quote .Values.key.entry }}, path: fabric.key}
        - name: config
          configMap: {name: {{ include "lightpath.name" . }}}
        - name: run
          emptyDir: {medium: Memory}
        # A pause must outlast the pod.
        - name: state
          hostPath: {path: /var/lib/lightpath-agent, type: DirectoryOrCreate}
        {{- if .Values.podNames }}
        # A new node lacks it until its first pod starts.
        - name: cni-results
          hostPath: {path: /var/lib/cni/results, type: DirectoryOrCreate}
        {{- end }}
