# Replicas that start together run their migration one at a time, before they serve.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {sidelock/sidecar: "true"}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, sidelock/sidecar: "true"}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: migrate
          image: sidelock-example:0.1.0
          command: [sidelock, run, --ttl=60s, --wait=10m, migrations/web, --]
          args: [sh, -c, 'echo migrating; sleep 1; echo migrated']
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      containers:
        - name: web
          image: sidelock-example:0.1.0
          command: [sh, -c, 'trap exit TERM; echo serving; while true; do sleep 1; done']
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
