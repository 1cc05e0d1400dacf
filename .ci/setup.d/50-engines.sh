# A registry and a TLS front on loopback, for the tests of pulls and of a remote engine.
# shellcheck shell=bash

install_missing docker-registry docker-registry
install_missing htpasswd apache2-utils
install_missing socat socat
