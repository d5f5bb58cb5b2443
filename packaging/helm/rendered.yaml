---
# Source: lightpath/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: lightpath
  namespace: "lightpath"
  labels:
    app.kubernetes.io/name: lightpath
    app.kubernetes.io/instance: "lightpath"
    app.kubernetes.io/managed-by: Helm
data:
  agent.yaml: |
    key_file: /etc/lightpath/key/fabric.key
    rules:
    - match:
        dst_port: 5405
        proto: udp
      move: never
    - match:
        dst_port: 6800-7300
      move: always
    speed:
    - eth0=200mbit
    - eth1=200mbit

---
# Source: lightpath/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lightpath
  namespace: "lightpath"
  labels:
    app.kubernetes.io/name: lightpath
    app.kubernetes.io/instance: "lightpath"
    app.kubernetes.io/managed-by: Helm
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lightpath
      app.kubernetes.io/instance: "lightpath"
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two agents cannot share an interface.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lightpath
        app.kubernetes.io/instance: "lightpath"
        app.kubernetes.io/managed-by: Helm
      annotations:
        # A new config replaces the pods.
        checksum/config: "29d5940721d137708279097b705ec02fa2b1cbd417d01fe3866cffb20ed3b965"
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: agent
          image: "localhost/lightpath:lab"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --config=/etc/lightpath/config/agent.yaml
            - --name=$(NODE_NAME)
            - "--port=eth1"
            - --metrics=127.0.0.1:7402
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          startupProbe:
            httpGet:
              host: 127.0.0.1
              port: 7402
              path: /healthz
            timeoutSeconds: 3
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              host: 127.0.0.1
              port: 7402
              path: /healthz
            timeoutSeconds: 3
          readinessProbe:
            httpGet:
              host: 127.0.0.1
              port: 7402
              path: /readyz
            timeoutSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              add:
              - BPF
              - NET_ADMIN
              - NET_RAW
              - PERFMON
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsGroup: 0
            runAsUser: 0
            seccompProfile:
              type: RuntimeDefault
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
          volumeMounts:
            - {name: key, mountPath: /etc/lightpath/key, readOnly: true}
            - {name: config, mountPath: /etc/lightpath/config, readOnly: true}
            - {name: run, mountPath: /run/lightpath}
            - {name: state, mountPath: /var/lib/lightpath-agent}
            - {name: cni-results, mountPath: /var/lib/cni/results, readOnly: true}
      volumes:
        - name: key
          secret:
            secretName: "lightpath-key"
            # 0400
            defaultMode: 256
            items:
              - {key: "fabric.key", path: fabric.key}
        - name: config
          configMap: {name: lightpath}
        - name: run
          emptyDir: {medium: Memory}
        # A pause must outlast the pod.
        - name: state
          hostPath: {path: /var/lib/lightpath-agent, type: DirectoryOrCreate}
        # A new node lacks it until its first pod starts.
        - name: cni-results
          hostPath: {path: /var/lib/cni/results, type: DirectoryOrCreate}
