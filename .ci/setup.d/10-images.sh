# Images with Node.js and with Maven, for the tests of the toolchains.
# shellcheck shell=bash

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

export CI_EVAL_TEST_NODE_IMAGE=local/node:bookworm CI_EVAL_TEST_JVM_IMAGE=local/maven:bookworm
meanwhile derive_image "$CI_EVAL_TEST_JVM_IMAGE" default-jdk-headless maven
meanwhile derive_image "$CI_EVAL_TEST_NODE_IMAGE" nodejs npm
