apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  # The script `admin` names these three members.
  replicas: 3
  # No member is ready until two run.
  podManagementPolicy: Parallel
  # A rolling update would stop one member while another is down. `admin update` does not.
  updateStrategy: {type: OnDelete, rollingUpdate: null}
  selector:
    matchLabels: {app: sidelock-etcd}
  template:
    metadata:
      labels: {app: sidelock-etcd}
      annotations: {sidelock/initial-cluster-state: existing}
    spec:
      automountServiceAccountToken: false
      # A Service called etcd-anything would otherwise set ETCD_* variables, which etcd reads as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # A node that had two members would take the quorum with it.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: sidelock-etcd}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: sidelock-etcd}
      containers:
        - name: etcd
          image: gcr.io/etcd-development/etcd:v3.6.17
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=5m
            - --listen-metrics-urls=http://0.0.0.0:2381

            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://$(POD_NAME).$(DOMAIN):2379
            - --cert-file=/etc/etcd/member/tls.crt
            - --key-file=/etc/etcd/member/tls.key
            - --trusted-ca-file=/etc/etcd/member/ca.crt
            - --client-cert-auth
            - --enable-grpc-gateway=false

            # A member without its data has forgotten its votes, and could grant a held lock. Only
            # such a member reads these flags, and it exits while the first is empty. `admin` fills
            # them in by annotating the pod, when it founds etcd or replaces a member.
            - --initial-cluster=$(INITIAL_CLUSTER)
            - --initial-cluster-state=$(INITIAL_STATE)
            - --initial-cluster-token=$(INITIAL_TOKEN)

            - --listen-peer-urls=https://0.0.0.0:2380
            - --initial-advertise-peer-urls=https://$(POD_NAME).$(DOMAIN):2380
            - --peer-cert-file=/etc/etcd/member/tls.crt
            - --peer-key-file=/etc/etcd/member/tls.key
            - --peer-trusted-ca-file=/etc/etcd/member/ca.crt
            - --peer-client-cert-auth
            # Apps' certificates have the same issuer, and must not pass for a member's.
            - --peer-cert-allowed-cn=member
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: DOMAIN, value: etcd.$(POD_NAMESPACE).svc}
            - name: INITIAL_CLUSTER
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['sidelock/initial-cluster']"}}
            - name: INITIAL_STATE
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['sidelock/initial-cluster-state']"}}
            - name: INITIAL_TOKEN
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['sidelock/initial-cluster-token']"}}
            # For `kubectl exec etcd-0 -- etcdctl`.
            - {name: ETCDCTL_ENDPOINTS, value: "https://localhost:2379"}
            - {name: ETCDCTL_CACERT, value: /etc/etcd/root/ca.crt}
            - {name: ETCDCTL_CERT, value: /etc/etcd/root/tls.crt}
            - {name: ETCDCTL_KEY, value: /etc/etcd/root/tls.key}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # Replaying a long log takes a while.
          startupProbe:
            httpGet: {path: /livez, port: 2381}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          # This needs no quorum, so losing that restarts nobody.
          livenessProbe:
            httpGet: {path: /livez, port: 2381}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: 2381}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: a throttled leader misses heartbeats. The memory limit has room for
          # etcd's default quota of 2 GiB.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: member, mountPath: /etc/etcd/member, readOnly: true}
            - {name: root, mountPath: /etc/etcd/root, readOnly: true}
      volumes:
        - {name: member, secret: {secretName: etcd-member}}
        - {name: root, secret: {secretName: etcd-root}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        # The quota, a second copy while defragmenting, and the log.
        resources:
          requests: {storage: 8Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sidelock-etcd}
