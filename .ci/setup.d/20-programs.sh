# The programs that tests run on this machine.
# shellcheck shell=bash

packages=()
from_debian() {
  local program=$1
  shift
  command -v "$program" >/dev/null || packages+=("$@")
}

from_conda_forge() {
  local program=$1 home=${XDG_CACHE_HOME:-$HOME/.cache}/ci-eval-tests/$1
  command -v "$program" >/dev/null && return
  [ -x "$home/bin/$program" ] || micromamba create --yes --quiet -p "$home" -c conda-forge "$@"
  export PATH=$PATH:$home/bin
}

# The toolchains.
from_debian cargo cargo-web
from_debian npm nodejs npm
from_debian javac default-jdk-headless
from_debian mvn maven
from_debian go golang-go
from_debian cc gcc libc6-dev
# A registry, a TLS front and Podman, for pulls and other engines.
from_debian docker-registry docker-registry
from_debian htpasswd apache2-utils
from_debian socat socat
from_debian podman podman
# For report.html.
command -v google-chrome >/dev/null || from_debian chromium chromium fonts-dejavu-core

if ((${#packages[@]})); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o Dpkg::Options::=--force-unsafe-io "${packages[@]}"
fi

# Debian's Gradle is too old. Without its dependencies, it runs on the JDK above.
from_conda_forge gradle --no-deps
# For the workflows.
from_conda_forge actionlint
from_conda_forge act
