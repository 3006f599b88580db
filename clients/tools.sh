# shellcheck shell=bash
# Set-up shared by the scripts that generate, check and test the clients.
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

# Exports SIDELOCK: the binary that it names already, or else a debug build.
need_sidelock() {
  [[ -n ${SIDELOCK:-} ]] || build_sidelock
  [[ $SIDELOCK == /* && -x $SIDELOCK ]] || die "SIDELOCK is not the absolute path of a program"
  export SIDELOCK
}

# Puts the Node client's locked development tools on PATH.
node_tools() {
  npm_install "$ROOT/clients/node"
  export PATH=$ROOT/clients/node/node_modules/.bin:$PATH
}

# npm_install DIRECTORY: installs what its lock file lists, unless that is there.
npm_install() {
  need npm=nodejs
  if [[ ! $1/node_modules/.package-lock.json -nt $1/package-lock.json ]]; then
    (cd "$1" && npm ci --no-audit --no-fund --ignore-scripts --loglevel=error) >&2
  fi
}

maven() {
  need java=openjdk=17 mvn=maven
  MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" mvn --batch-mode --quiet "$@" >&2
}

# check_java_format FILE...
check_java_format() {
  local formatter
  # The last version that runs on Java 17.
  formatter=$(maven_file com.google.googlejavaformat google-java-format 1.28.0 jar all-deps)
  java -XX:TieredStopAtLevel=1 -jar "$formatter" --dry-run --set-exit-if-changed "$@" ||
    die "format those files with: java -jar $formatter --replace FILE..."
}

# maven_file GROUP ARTIFACT VERSION TYPE CLASSIFIER: prints the path of a cached copy.
maven_file() {
  local file=$TOOLS/maven/$2-$3-$5.$4
  [[ -f $file ]] || maven org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy \
    "-Dartifact=$1:$2:$3:$4:$5" "-DoutputDirectory=$TOOLS/maven" || return
  echo "$file"
}
