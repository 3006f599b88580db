# shellcheck shell=bash disable=SC2154
# The part of ../admin that issues certificates, or has cert-manager do so.

renew_certificates() {
  local connected app
  renew_authority
  issue "$home" etcd-root root extendedKeyUsage=clientAuth
  issue "$home" etcd-member member "extendedKeyUsage=serverAuth,clientAuth
subjectAltName=DNS:localhost,$(members DNS: '')"
  connected=$(connections | cut -d ' ' -f 1)
  for app in $connected; do issue_for "$app"; done
  ! uses_cert_manager || cert_manager
}

# The templates say what each object is for.
cert_manager() {
  local connected app
  exists "$home" customresourcedefinition certificates.cert-manager.io ||
    die "install cert-manager first"
  fetch_authority
  fill issuers.yaml | apply_input
  uses_cert_manager || require_no_early_requests
  # Only now, with the policy in place, can the ClusterIssuer sign.
  apply "$CERT_MANAGER_NAMESPACE" secret tls "sidelock-etcd-$home" \
    --cert "$work/ca.crt" --key "$work/ca.key"
  connected=$(connections | cut -d ' ' -f 1)
  for app in $connected; do fill app.yaml "$app" | apply_input; done
}

# The policy has not seen what was there before it.
require_no_early_requests() {
  local early
  early=$(kubectl get certificates.cert-manager.io,certificaterequests.cert-manager.io \
    --all-namespaces --output "go-template={{range .items}}
      {{- if eq .spec.issuerRef.name \"sidelock-etcd-$home\"}} {{.kind}} \
{{.metadata.namespace}}/{{.metadata.name}}{{end}}{{end}}")
  [[ -z $early ]] || die "delete these first, which already name the issuer:$early"
}

uses_cert_manager() { exists "$CERT_MANAGER_NAMESPACE" secret "sidelock-etcd-$home"; }

# fill TEMPLATE [APP_NAMESPACE]
fill() { sed "s/ETCD_NAMESPACE/$home/g; s/APP_NAMESPACE/${2-}/g" "$HERE/cert-manager/$1"; }

# It keeps its key and its name, so old and new certificates are accepted alike.
renew_authority() {
  if exists "$home" secret etcd-ca; then fetch_authority; else new_key ca; fi
  sign ca "sidelock etcd" "basicConstraints=critical,CA:TRUE
keyUsage=critical,keyCertSign" -days 3650 -signkey "$work/ca.key"
  apply "$home" secret tls etcd-ca --cert "$work/ca.crt" --key "$work/ca.key"
}

fetch_authority() {
  local part
  for part in crt key; do
    kube get secret etcd-ca \
      --output "go-template={{index .data \"tls.$part\" | base64decode}}" >"$work/ca.$part"
  done
}

issue_for() { issue "$1" sidelock "app-$1" extendedKeyUsage=clientAuth; }

# issue NAMESPACE SECRET USER EXTENSIONS
issue() {
  new_key tls
  sign tls "$3" "keyUsage=critical,digitalSignature
$4" -days 365 -CA "$work/ca.crt" -CAkey "$work/ca.key"
  apply "$1" secret generic "$2" --from-file "$work/ca.crt,$work/tls.crt,$work/tls.key"
}

new_key() { openssl ecparam -genkey -name prime256v1 -noout -out "$work/$1.key"; }

# sign FILE COMMON_NAME EXTENSIONS X509_FLAG...: makes FILE.crt for FILE.key.
sign() {
  local file=$work/$1 said
  openssl req -new -key "$file.key" -subj "/CN=$2" -out "$file.csr"
  said=$(openssl x509 -req -in "$file.csr" -sha256 -set_serial "0x$(openssl rand -hex 16)" \
    -extfile <(echo "$3") -out "$file.crt" "${@:4}" 2>&1) || die "$said"
}
