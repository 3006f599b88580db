# The sidecar's definition. The Helm chart and the admission policy are tested to agree with it.
apiVersion: v1
kind: Pod
metadata:
  name: sidelock-sidecar-definition
spec:
  initContainers:
    - name: sidelock
      image: sidelock:0.1.0
      restartPolicy: Always
      args: [serve, "--admin-listen=:7421"]
      env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: POD_UID
          valueFrom: {fieldRef: {fieldPath: metadata.uid}}
        # The sidecar takes no more tickets than fit in this.
        - name: SIDELOCK_MEMORY_LIMIT
          valueFrom: {resourceFieldRef: {resource: limits.memory}}
        # In a hostNetwork pod, it refuses to open its API to the whole node.
        - name: SIDELOCK_NODE_IP
          valueFrom: {fieldRef: {fieldPath: status.hostIP}}
        # SIGTERM comes when the app has exited, or before a restart. Only an unlock is worth a wait.
        - name: SIDELOCK_DRAIN_TIMEOUT
          value: 2s
        # Logs each hold, for `sidelock history`.
        - name: SIDELOCK_HISTORY
          value: "true"
        # The same after the container restarts, so that holds survive that. The name alone would
        # not be unique: a force-deleted StatefulSet pod may still run beside its namesake.
        - name: SIDELOCK_ID
          value: $(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)
      envFrom:
        - configMapRef: {name: sidelock}
      ports:
        - {name: sidelock-admin, containerPort: 7421}
      # Later containers wait for this. No probe depends on etcd.
      startupProbe:
        httpGet: {path: /readyz, port: 7421}
        periodSeconds: 1
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: 7421}
        timeoutSeconds: 5
      # On a full node, the request is its share of the CPU. No limit: a throttled sidecar renews late.
      resources:
        requests: {cpu: 100m, memory: 32Mi}
        limits: {memory: 256Mi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: sidelock, mountPath: /etc/sidelock, readOnly: true}
  volumes:
    - name: sidelock
      secret: {secretName: sidelock, optional: true}
