# A template: `admin cert-manager` fills it in and applies it for each connected namespace.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: sidelock, namespace: APP_NAMESPACE}
spec:
  secretName: sidelock
  commonName: app-APP_NAMESPACE
  usages: [digital signature, client auth]
  duration: 8760h
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {kind: ClusterIssuer, name: sidelock-etcd-ETCD_NAMESPACE}
