# A registry, a TLS front and Podman, for the tests of pulls and of other engines.
# shellcheck shell=bash

install_missing docker-registry docker-registry
install_missing htpasswd apache2-utils
install_missing socat socat
install_missing podman podman
