# Rust, Go, Gradle, Node.js and Maven on this machine, and images with the last two, for the tests of the toolchains.
# shellcheck shell=bash

install_missing() {
  local program=$1
  shift
  command -v "$program" >/dev/null && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# The engine may be unable to pull, so an image is the base image with Debian's packages on top.
derive_image() {
  local image=$1 container status=0
  shift
  docker image inspect "$image" >/dev/null 2>&1 && return
  container=$(docker create --network "${CI_EVAL_SETUP_NETWORK:-bridge}" --env DEBIAN_FRONTEND=noninteractive \
    "${CI_EVAL_IMAGE:-python:3.12-slim-bookworm}" sh -ec '
      mkdir -p /usr/share/man/man1
      apt-get update -qq
      apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@" >/dev/null
      apt-get clean
      rm -rf /var/lib/apt/lists/*' sh "$@")
  docker start --attach "$container" && docker commit --change 'CMD ["sh"]' "$container" "$image" >/dev/null || status=$?
  docker rm --force "$container" >/dev/null
  return "$status"
}

install_missing cargo cargo-web
install_missing npm nodejs npm
install_missing javac default-jdk-headless
install_missing mvn maven
install_missing go golang-go
install_missing cc gcc libc6-dev

# Debian's Gradle is too old. Without its dependencies, it runs on the JDK above.
if ! command -v gradle >/dev/null; then
  gradle_home=${XDG_CACHE_HOME:-$HOME/.cache}/ci-eval-tests/gradle
  [ -x "$gradle_home/bin/gradle" ] || micromamba create --yes --quiet -p "$gradle_home" -c conda-forge --no-deps gradle
  export PATH=$PATH:$gradle_home/bin
fi

export CI_EVAL_TEST_NODE_IMAGE=local/node:bookworm CI_EVAL_TEST_JVM_IMAGE=local/maven:bookworm
derive_image "$CI_EVAL_TEST_JVM_IMAGE" default-jdk-headless maven
derive_image "$CI_EVAL_TEST_NODE_IMAGE" nodejs npm
