# A report that never overlaps with another run: not one started by hand, nor one
# in another cluster on the same etcd. A run that finds the lock taken fails.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  labels: {sidelock/sidecar: "true"}
spec:
  schedule: "*/5 * * * *"
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        metadata:
          labels: {app: report, sidelock/sidecar: "true"}
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: report
              image: sidelock-example:0.1.0
              command: [sidelock, run, --ttl=60s, --wait=0s, report, --]
              args: [sh, -c, 'echo "reporting with token $SIDELOCK_FENCING_TOKEN"']
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
