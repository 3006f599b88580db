# A template: `admin cert-manager` fills in the namespace and applies it.
#
# A ClusterIssuer signs any name for any namespace, and in etcd a certificate's name is its user.
# So this policy lets a namespace ask for its own user only, and not for root or a neighbour.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sidelock-etcd-ETCD_NAMESPACE
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [cert-manager.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [certificates, certificaterequests]
  matchConditions:
    - name: our-issuer
      expression: object.spec.issuerRef.name == "sidelock-etcd-ETCD_NAMESPACE"
  validations:
    - message: this issuer signs only the common name app-NAMESPACE, for a client
      expression: >-
        request.kind.kind != "Certificate" || (
          object.spec.commonName == "app-" + request.namespace &&
          object.spec.usages == ["digital signature", "client auth"] &&
          object.spec.all(field, field in [
            "commonName", "usages", "secretName", "issuerRef", "privateKey", "duration",
            "renewBefore", "revisionHistoryLimit"]))
    # The name in a request is encoded, so only those who could sign it anyway may make one.
    - message: this issuer takes requests only from cert-manager; create a Certificate
      expression: >-
        request.kind.kind != "CertificateRequest" ||
        authorizer.group("").resource("secrets").namespace("ETCD_NAMESPACE").name("etcd-ca")
          .check("get").allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sidelock-etcd-ETCD_NAMESPACE
spec:
  policyName: sidelock-etcd-ETCD_NAMESPACE
  validationActions: [Deny]
---
# For the apps. Its Secret is a copy of etcd-ca in cert-manager's own namespace.
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: sidelock-etcd-ETCD_NAMESPACE
spec:
  ca: {secretName: sidelock-etcd-ETCD_NAMESPACE}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: etcd, namespace: ETCD_NAMESPACE}
spec:
  ca: {secretName: etcd-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: etcd-member, namespace: ETCD_NAMESPACE}
spec:
  secretName: etcd-member
  commonName: member
  dnsNames:
    - localhost
    - etcd-0.etcd.ETCD_NAMESPACE.svc
    - etcd-1.etcd.ETCD_NAMESPACE.svc
    - etcd-2.etcd.ETCD_NAMESPACE.svc
  usages: [digital signature, server auth, client auth]
  # Renewed with a third of this left, which is long before the alert.
  duration: 8760h
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: etcd}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: etcd-root, namespace: ETCD_NAMESPACE}
spec:
  secretName: etcd-root
  commonName: root
  usages: [digital signature, client auth]
  duration: 8760h
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: etcd}
