# An agent on every node, of which one works at a time. In a hostNetwork pod, localhost is the whole
# node's. So this has a sidecar of its own, on a Unix socket, with no port and thus no probes.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: sidelock
          image: sidelock:0.1.0
          restartPolicy: Always
          # Only containers that mount the socket can reach it, whatever their user.
          args: [serve, "--listen=unix:/run/sidelock/api.sock", --socket-mode=666, --drain-timeout=2s]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - {name: SIDELOCK_ID, value: $(POD_NAME)/$(POD_UID)}
            - name: SIDELOCK_MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
          envFrom:
            - configMapRef: {name: sidelock}
          resources:
            requests: {cpu: 100m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/sidelock}
            - {name: sidelock, mountPath: /etc/sidelock, readOnly: true}
      containers:
        - name: agent
          image: sidelock-example:0.1.0
          command: [sidelock, run, --ttl=60s, --connect-timeout=24h, agent, --]
          args: [sh, -c, 'while true; do echo "working with token $SIDELOCK_FENCING_TOKEN"; sleep 1; done']
          env:
            - {name: SIDELOCK_ADDR, value: "unix:/run/sidelock/api.sock"}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /run/sidelock}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: sidelock, secret: {secretName: sidelock, optional: true}}
