# shellcheck shell=bash disable=SC2154
# The part of ../admin that decides which namespace may use which locks.
#
# The record is on the Namespace object. It outlives etcd, and a namespace's users cannot edit it.

# connect NAMESPACE [PREFIX | --share OTHER]
connect() {
  local app=$1 prefix=${2-} sharer=${3-} endpoints current recorded
  endpoints=$(members https:// :2379)
  kubectl get namespace "$app" >/dev/null
  ((${#app} <= 60)) || die "a certificate has room for a namespace's name of up to 60 characters"
  require_founded

  current=$(settings_of "$app")
  recorded=$(prefix_of "$app")
  case $# in
    1)
      prefix=${recorded:-${current#* }}
      prefix=${prefix:-sidelock/}
      ;;
    3)
      prefix=$(prefix_of "$sharer")
      [[ -n $prefix ]] || die "$sharer is not connected, so it has no locks to share"
      ;;
  esac

  [[ $prefix == */ ]] || die "the prefix must end in a slash, or its role would cover others too"
  if [[ -z $current ]]; then
    require_plain "$prefix"
    require_full_record
  fi
  [[ -z $current || $current == "$endpoints $prefix" ]] ||
    die "the ConfigMap sidelock in $app names another etcd or prefix: $current." \
      "Pods that differ in these do not exclude each other, so stop them and disconnect $app first."
  [[ -n $sharer || $prefix == "$recorded" ]] || require_unshared "$app" "$prefix"

  kubectl annotate --overwrite namespace "$app" "sidelock/prefix=$prefix"
  kubectl label --overwrite namespace "$app" "sidelock/etcd=$home" sidelock/etcd-client=true
  grant "app-$app" "$prefix"
  fetch_authority
  issue_for "$app"
  apply "$app" configmap sidelock \
    --from-literal "SIDELOCK_ENDPOINTS=$endpoints" \
    --from-literal "SIDELOCK_PREFIX=$prefix" \
    --from-literal SIDELOCK_CACERT=/etc/sidelock/ca.crt \
    --from-literal SIDELOCK_CERT=/etc/sidelock/tls.crt \
    --from-literal SIDELOCK_KEY=/etc/sidelock/tls.key
  ! uses_cert_manager || cert_manager
  echo "$app has the locks under $prefix"
}

# Its certificate cannot be revoked, but is of no use without the user.
disconnect() {
  local app=$1 recorded users
  require_founded
  recorded=$(prefix_of "$app")
  users=$(etcdctl user list)
  [[ -n $recorded ]] || grep -qxF "app-$app" <<<"$users" || die "$app is not connected"

  patiently etcd tolerating "role name not found" etcdctl role delete "app-$app"
  patiently etcd tolerating "user name not found" etcdctl user delete "app-$app"
  if [[ -n $recorded || $(settings_of "$app") == "$(members https:// :2379) "* ]]; then
    ! uses_cert_manager ||
      kubectl --namespace "$app" delete certificates.cert-manager.io sidelock --ignore-not-found
    kubectl --namespace "$app" delete configmap/sidelock secret/sidelock --ignore-not-found
    kubectl label namespace "$app" sidelock/etcd- sidelock/etcd-client-
    kubectl annotate namespace "$app" sidelock/prefix-
  fi
  echo "$app is disconnected"
}

# Prints a line for each connected namespace: its name and its prefix.
connections() {
  kubectl get namespaces --selector "sidelock/etcd=$home" --output 'go-template={{range .items}}
    {{- if not .metadata.deletionTimestamp}}
      {{- .metadata.name}} {{index .metadata.annotations "sidelock/prefix" | println}}
    {{- end}}
  {{- end}}'
}

prefix_of() { connections | awk -v app="$1" '$1 == app { sub(/^[^ ]* /, ""); print }'; }

# Prints the endpoints and the prefix that the namespace's sidecars get, if they get any.
settings_of() {
  kubectl --namespace "$1" get configmap sidelock --ignore-not-found \
    --output 'go-template={{.data.SIDELOCK_ENDPOINTS}} {{.data.SIDELOCK_PREFIX}}' |
    sed 's|<no value>$|sidelock/|'
}

# A prefix that is not on record could be given out twice.
require_full_record() {
  local unknown
  unknown=$(kubectl get namespaces --selector 'sidelock/etcd-client,!sidelock/etcd' \
    --output 'jsonpath={.items[*].metadata.name}')
  [[ -z $unknown ]] || die "first connect these again, whose prefixes are not on record: $unknown"
}

# What `sidelock serve` starts with, less the letters beyond ASCII.
require_plain() {
  local plain='^/?([[:alnum:]]([-[:alnum:]_.:@=+]*[[:alnum:]])?/)+$'
  if [[ ! $1 =~ $plain ]] || grep -Eiq '(^|/)(nil|none|null|undefined)/' <<<"$1"; then
    die "the prefix \"$1\" looks like a slip. Its parts may have ASCII letters and digits, with" \
      "-_.:@=+ between them, and must not be nil, none, null or undefined."
  fi
}

# require_unshared NAMESPACE PREFIX
require_unshared() {
  local connected other theirs
  connected=$(connections)
  while read -r other theirs; do
    [[ -n $other && $other != "$1" ]] || continue
    [[ $2 != "$theirs"* && $theirs != "$2"* ]] ||
      die "the prefix $2 overlaps $theirs, which $other has. Add a prefix of its own, such as" \
        "\"$1/\", or \"--share $other\" if the two must exclude each other."
  done <<<"$connected"
}

# grant USER PREFIX: and nothing else. A role that is right is left in place, as holders rely on it.
grant() {
  local role
  add_user "$1"
  change role grant-permission --prefix -- "$1" readwrite "$2"
  role=$(etcdctl role get "$1" --write-out fields)
  if (($(grep -c '^"Key"' <<<"$role") > 1)); then
    etcdctl role delete "$1"
    grant "$@"
  fi
}

# The user has a role of the same name, and no password: a certificate's common name logs it in.
add_user() {
  change role add "$1"
  change user add --no-password "$1"
  change user grant-role "$1" "$1"
}
