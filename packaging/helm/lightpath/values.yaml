image:
  # The name that importing the archive of `make image` gives.
  repository: localhost/lightpath
  # Required. `make image` prints it.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# An existing Secret, and its entry that holds the key file.
key:
  secretName: lightpath-key
  entry: fabric.key

# The spare interfaces. auto takes each NIC that has no address, no master and no other use.
ports: [auto]

# Any further settings of agent.yaml, such as mode and rules.
config: {}

# /metrics and the probes. They ask for no token.
metrics:
  # loopback, or node for the node's address.
  listen: loopback
  port: 7402

# For the Prometheus Operator. It needs metrics.listen: node.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Mounts the node's /var/lib/cni/results read-only, which has the names of its pods.
podNames: true

# Kubernetes gives added capabilities only to root.
securityContext:
  runAsUser: 0
  runAsGroup: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    add: [BPF, NET_ADMIN, NET_RAW, PERFMON]
  seccompProfile:
    type: RuntimeDefault

# Set no CPU limit: a throttled agent misses its peers' probes, and transfers leave the ports.
resources:
  requests:
    cpu: 100m
    memory: 64Mi

maxUnavailable: 1
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
podAnnotations: {}
