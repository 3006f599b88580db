# A singleton worker: one replica works, and the other waits to take over.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  labels: {sidelock/sidecar: "true"}
spec:
  replicas: 2
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker, sidelock/sidecar: "true"}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: sidelock-example:0.1.0
          # The hold outlasts three crashes of the sidecar in a row. A replica that waits sits out
          # an outage, because the kubelet would be slow to restart one that kept giving up.
          command: [sidelock, run, --ttl=60s, --connect-timeout=24h, worker, --]
          args: [sh, -c, 'while true; do echo "working with token $SIDELOCK_FENCING_TOKEN"; sleep 1; done']
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
