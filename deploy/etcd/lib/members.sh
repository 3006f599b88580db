# shellcheck shell=bash disable=SC2154
# The part of ../admin that founds etcd, and updates and replaces its members.

# How long etcd stays down before it is founded again, so that the holds which it forgets run out.
downtime=60

setup() {
  is_deployed || die "$home has no etcd of sidelock's; apply deploy/etcd there first"
  if is_founded; then
    # Running members would go on trusting the old one.
    exists "$home" secret etcd-ca || die "the Secret etcd-ca is gone, and a new one takes \"recover\""
    renew_certificates
  else
    found
  fi
}

recover() {
  downtime=${1-$downtime}
  if [[ ! $downtime =~ ^[1-9][0-9]*$ ]] || ((downtime < 6)); then
    die "give at least 6 seconds, or fencing tokens could repeat"
  fi
  is_deployed || deploy_again
  local pods
  pods=$(pods)
  (($(grep -c ' ready ' <<<"$pods") < 2)) ||
    die "etcd has its quorum. \"replace\" mends one member, and \"setup\" finishes a founding." \
      "To erase etcd all the same, scale its StatefulSet to 0 first."

  kube scale statefulset etcd --replicas 0
  # Never by force: members that ran on out of sight would grant the same locks.
  patiently "the members to stop (if a node is off for good, delete its Node)" pods_are_gone
  kube delete persistentvolumeclaims --selector "$OURS" --timeout "${TIMEOUT}s"
  kube delete configmap etcd-founded --ignore-not-found
  found
}

# Evictions respect the disruption budget, which the StatefulSet's own updates do not.
update() {
  require_founded
  patiently "the StatefulSet's controller" has_seen_the_spec
  local revision outdated member
  revision=$(kube get statefulset etcd --output 'jsonpath={.status.updateRevision}')
  # One that is down goes first: the update may be its cure.
  outdated=$(pods | sort -k 2,2 | awk -v new="$revision" '$3 != new { print $1 }')
  for member in $outdated; do
    patiently "the other members to be able to spare $member" evict "$member"
    patiently "$member to serve" serves "$member" "$revision"
    echo "$member is updated"
  done
  await_members
}

# The member gets a new identity, because it no longer knows how it voted under the old one.
replace() {
  local member=$1 url other id
  [[ $member == etcd-[012] ]] || die "the members are ${MEMBERS[*]}"
  require_founded
  for other in "${MEMBERS[@]}"; do
    [[ $other != "$member" ]] || continue
    is_ready "$other" ||
      die "$other is not ready either. Bring it back first, or \"recover\" if its data is lost too."
    via=$other
  done

  url=https://$member.etcd.$home.svc:2380
  id=$(etcdctl member list | awk -F ', ' -v url="$url" '$4 == url { print $1 }')
  [[ -z $id ]] || patiently "etcd to remove $member" tolerating "member not found" \
    etcdctl member remove "$id"
  kube delete "persistentvolumeclaim/data-$member" "pod/$member" --ignore-not-found \
    --timeout "${TIMEOUT}s" || die "$member did not stop. If its node is off for good, delete its Node."
  patiently "etcd to take a new member" tolerating "already exists" \
    etcdctl member add "$member" --peer-urls "$url"
  invite existing "" "$member"
  patiently "$member to serve" serves "$member"
  withdraw_invitations
  echo "$member is replaced"
}

found() {
  local connected token app prefix
  connected=$(connections)
  if [[ -n $connected ]]; then
    echo "keeping etcd down for $downtime s, so that the holds of the former one run out"
    sleep "$downtime"
    # The NetworkPolicy keeps them out until authentication is on.
    kubectl label namespaces --selector "sidelock/etcd=$home" sidelock/etcd-client-
  fi
  # New pods wait for this, and so do not start with a former authority.
  kube delete secret etcd-member --ignore-not-found
  kube scale statefulset etcd --replicas ${#MEMBERS[@]}
  # Each founding has other volumes and thus another cluster id, which tells sidecars to start over.
  patiently "the volume claims" kube get persistentvolumeclaim data-etcd-0
  token=$(kube get persistentvolumeclaim data-etcd-0 --output 'jsonpath={.metadata.uid}')
  invite new "$token" "${MEMBERS[@]}"
  renew_certificates
  await_members
  withdraw_invitations

  add_user root
  while read -r app prefix; do
    [[ -z $app ]] || grant "app-$app" "$prefix"
  done <<<"$connected"
  change auth enable
  [[ -z $connected ]] ||
    kubectl label --overwrite namespaces --selector "sidelock/etcd=$home" sidelock/etcd-client=true
  apply "$home" configmap etcd-founded
}

deploy_again() {
  [[ -n $(connections) ]] || die "$home has no etcd of sidelock's, and no namespace is connected to one"
  ! exists "$home" statefulset etcd || die "the StatefulSet etcd in $home is not sidelock's"
  if ! exists "$home" namespace "$home"; then
    kubectl create namespace "$home"
    kubectl label namespace "$home" pod-security.kubernetes.io/enforce=restricted
  fi
  kube apply --kustomize "$HERE"
}

# invite STATE TOKEN MEMBER...: lets these pods, and no later ones, start without data.
invite() {
  local member peers=
  for member in "${MEMBERS[@]}"; do
    peers+=,$member=https://$member.etcd.$home.svc:2380
  done
  patiently "the new pods" kube annotate --overwrite pods "${@:3}" \
    "sidelock/initial-cluster=${peers#,}" \
    "sidelock/initial-cluster-state=$1" "sidelock/initial-cluster-token=$2"
}

withdraw_invitations() { kube annotate pods --selector "$OURS" sidelock/initial-cluster-; }

evict() {
  echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "'"$1"'"}}' |
    kubectl create --raw "/api/v1/namespaces/$home/pods/$1/eviction" --filename -
}

# Prints a line for each: its name, `ready` or `down`, and its revision of the StatefulSet.
pods() {
  # shellcheck disable=SC2016
  kube get pods --selector "$OURS" --output 'go-template={{range .items}}
    {{- $state := "down"}}
    {{- range .status.conditions}}
      {{- if and (eq .type "Ready") (eq .status "True")}}{{$state = "ready"}}{{end}}
    {{- end}}
    {{- if .metadata.deletionTimestamp}}{{$state = "down"}}{{end}}
    {{- .metadata.name}} {{$state}} {{index .metadata.labels "controller-revision-hash" | println}}
  {{- end}}'
}

# is_ready MEMBER [REVISION]
is_ready() { [[ $(pods) == *"$1 ready ${2-}"* ]]; }

# serves MEMBER [REVISION]: a member is ready some seconds before it answers clients.
serves() { is_ready "$@" && via=$1 etcdctl member list; }

await_members() { patiently "all members to be ready" all_are_ready; }

all_are_ready() { (($(pods | grep -c ' ready ') == ${#MEMBERS[@]})); }

pods_are_gone() {
  local pods
  pods=$(pods) && [[ -z $pods ]]
}

has_seen_the_spec() {
  [[ $(kube get statefulset etcd --output \
    'go-template={{eq .metadata.generation .status.observedGeneration}}') == true ]]
}

is_deployed() {
  local app
  app=$(kube get statefulset etcd --ignore-not-found \
    --output 'jsonpath={.spec.selector.matchLabels.app}') || exit
  [[ app=$app == "$OURS" ]]
}

# Until then authentication is off, and any certificate may do anything.
is_founded() { exists "$home" configmap etcd-founded; }

require_founded() { is_founded || die "run \"$0 setup $home\" first"; }

# Runs in the member `via`, or else in one that kubectl picks, which is ready if any is.
etcdctl() {
  kube exec "${via:-statefulset/etcd}" -- etcdctl --dial-timeout 30s --command-timeout 60s "$@"
}

# change ETCDCTL_ARGUMENT...: rides out an election.
change() { patiently "etcd" tolerating "already exists" etcdctl "$@"; }

# members BEFORE AFTER: each member's host name between those, with commas.
members() {
  local names=("$1"etcd-{0,1,2}".etcd.$home.svc$2") IFS=,
  echo "${names[*]}"
}
