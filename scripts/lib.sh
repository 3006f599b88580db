# shellcheck shell=bash
# Set-up shared by the scripts. Source it; it leaves you in the repository's root.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/sidelock
# These name files from where the user stands, which is about to change.
for variable in ETCD ETCDCTL ETCDUTL; do
  if [[ ${!variable:-} == [!/]*/* ]]; then export "$variable=$PWD/${!variable}"; fi
done
cd "$ROOT"

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# need TOOL[=CONDA_PACKAGE]...
# Uses each tool from PATH. Otherwise installs it under $TOOLS and puts it on PATH.
need() {
  local spec tool
  for spec; do
    tool=${spec%%=*}
    have "$tool" || install_tool "$tool" "${spec#*=}"
  done
}

install_tool() {
  local tool=$1 package=$2 installer
  local home=$TOOLS/${package//[^[:alnum:]._-]/-}
  if [[ ! -x $home/bin/$tool ]]; then
    say "$tool is not on PATH; installing it in $home"
    mkdir -p "$TOOLS"
    if installer=$(type -P micromamba mamba conda | head -n 1) || [[ -n $installer ]]; then
      "$installer" create --yes --quiet --prefix "$home" \
        --override-channels --channel conda-forge "$package" >&2
    else
      install_without_conda "$tool" "$package" "$home"
    fi
    [[ -x $home/bin/$tool ]] || die "installing $package did not provide $tool"
  fi
  # Last, so that what the package brings along hides nothing of the user's.
  export PATH=$PATH:$home/bin
}

install_without_conda() {
  local tool=$1 package=$2 home=$3 module='' advice=''
  case $tool in
    buf) module=github.com/bufbuild/buf/cmd/buf@v1.65.0 ;;
    shfmt) module=mvdan.cc/sh/v3/cmd/shfmt@v3.12.0 ;;
    actionlint) module=github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 ;;
    grpcurl) module=github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3 ;;
    cargo*) advice='rustup, then "rustup component add clippy rustfmt"' ;;
    protoc) advice='"apt install protobuf-compiler libprotobuf-dev" or "brew install protobuf"' ;;
    etcd*) advice='"apt install etcd-server etcd-client" or "brew install etcd"' ;;
  esac
  if [[ -n $module ]] && have go; then
    GOBIN=$home/bin go install "$module"
  else
    die "install $tool with ${advice:-your package manager} and run this again." \
      "Or put micromamba on PATH, and this script installs conda-forge's $package without root."
  fi
}

# need_from_apt TOOL PACKAGE, for what conda-forge lacks or ships incomplete.
need_from_apt() {
  have "$1" && return
  have apt-get || die "install $2 and run this again"
  say "$1 is not on PATH; installing $2 with apt"
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" apt-get install -qq --no-install-recommends "$2"
}

# What building sidelock takes. The etcd client's build script runs protoc.
need_rust() { need cargo=rust protoc=libprotobuf; }

# Exports ETCD, ETCDCTL and, where there is one, ETCDUTL.
# ETCD=path picks the server; the default is the newest in tools/etcd.
need_etcd() {
  local series=(tools/etcd/*/go.mod)
  [[ -n ${ETCD:-} ]] || use_pinned_etcd "$(basename "$(dirname "${series[*]: -1}")")"
  [[ -n ${ETCDCTL:-} ]] || need etcdctl=etcd
  ETCD=$(command -v "$ETCD") || die "ETCD does not name a program"
  ETCDCTL=$(command -v "${ETCDCTL:-etcdctl}") || die "ETCDCTL does not name a program"
  export ETCD ETCDCTL
  # Each version restores its own snapshots.
  if [[ -z ${ETCDUTL:-} && -x ${ETCD%/*}/etcdutl ]]; then export ETCDUTL=${ETCD%/*}/etcdutl; fi
}

# use_pinned_etcd SERIES
# Sets ETCD to the release that tools/etcd/SERIES pins, which is built once.
use_pinned_etcd() {
  local module=tools/etcd/$1 version home
  version=$(sed -n 's|.*go.etcd.io/etcd/server/v3 \(v[0-9.]*\).*|\1|p' "$module/go.mod")
  home=$TOOLS/etcd-$version
  ETCD=$home/etcd
  [[ -x $ETCD ]] && return
  need go
  say "building etcd $version in $home, which takes a few minutes"
  nice go -C "$module" build -o "$home/" tool
  mv "$home/server" "$ETCD"
}

# python_env NAME PIP_ARGS...
# Puts a cached virtual environment with those packages first on PATH.
python_env() {
  local home=$TOOLS/python-$1
  shift
  need python3=python
  if [[ ! -x $home/bin/pip ]]; then
    say "making a Python environment in $home"
    python3 -m venv "$home"
  fi
  "$home/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
  export VIRTUAL_ENV=$home PATH=$home/bin:$PATH
}

# Makes a debug build and exports its path as SIDELOCK.
build_sidelock() {
  need_rust
  cargo build --locked --bin sidelock
  SIDELOCK=$(cd "${CARGO_TARGET_DIR:-target}" && pwd)/debug/sidelock
  export SIDELOCK
}
