# A three-member etcd for trying sidelock out. It has no TLS and no authentication.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sidelock
data:
  SIDELOCK_ENDPOINTS: etcd-0.sidelock-etcd:2379,etcd-1.sidelock-etcd:2379,etcd-2.sidelock-etcd:2379
---
apiVersion: v1
kind: Service
metadata:
  name: sidelock-etcd
spec:
  clusterIP: None
  # Members must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app: sidelock-etcd}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sidelock-etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sidelock-etcd}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: sidelock-etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: sidelock-etcd}
  template:
    metadata:
      labels: {app: sidelock-etcd}
    spec:
      # A Service called etcd would otherwise set ETCD_* variables, which etcd reads as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: sidelock-etcd}
      containers:
        - name: etcd
          image: gcr.io/etcd-development/etcd:v3.6.17
          command:
            - etcd
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(POD_NAME).sidelock-etcd:2379
            - --initial-advertise-peer-urls=http://$(POD_NAME).sidelock-etcd:2380
            - --initial-cluster=etcd-0=http://etcd-0.sidelock-etcd:2380,etcd-1=http://etcd-1.sidelock-etcd:2380,etcd-2=http://etcd-2.sidelock-etcd:2380
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=5m
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          readinessProbe:
            httpGet: {path: /health, port: 2379}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
