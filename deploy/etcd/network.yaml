apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  # Members must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app: sidelock-etcd}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: etcd
spec:
  podSelector:
    matchLabels: {app: sidelock-etcd}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: sidelock-etcd}}}]
      ports: [{port: 2379}, {port: 2380}]
    # `admin connect` labels the namespace.
    - from:
        - namespaceSelector: {matchLabels: {sidelock/etcd-client: "true"}}
          podSelector: {matchLabels: {sidelock/sidecar: "true"}}
      ports: [{port: 2379}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 2381}]
  egress:
    - to: [{podSelector: {matchLabels: {app: sidelock-etcd}}}]
      ports: [{port: 2379}, {port: 2380}]
    # To any address, because a cluster's DNS may be a cache on the node.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
