apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sidelock
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {sidelock/sidecar: "true"}
  podMetricsEndpoints:
    - port: sidelock-admin
      path: /metrics
      interval: 15s
      relabelings:
        - {action: replace, targetLabel: job, replacement: sidelock}
---
# The members of deploy/etcd.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sidelock-etcd
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {app: sidelock-etcd}
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      interval: 15s
      relabelings:
        - {action: replace, targetLabel: job, replacement: sidelock-etcd}
