# Set these under `sidelock:` in your chart's values.

image: sidelock:0.1.0

# Its SIDELOCK_* entries configure the sidecar. SIDELOCK_ENDPOINTS is required.
configMap: sidelock

# Mounted at /etc/sidelock if it exists, for etcd's certificates or password.
secret: sidelock

# Variables for the sidecar, by name: each a value, or {valueFrom: ...}. They override the
# ConfigMap's and the chart's own.
env: {}

# No CPU limit: a throttled sidecar renews late. The most tickets follows from the memory limit.
resources:
  requests: {cpu: 100m, memory: 32Mi}
  limits: {memory: 256Mi}
