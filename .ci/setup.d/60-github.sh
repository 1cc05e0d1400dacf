# actionlint and Chromium, for the tests of the workflows and of report.html.
# shellcheck shell=bash

if ! command -v actionlint >/dev/null; then
  actionlint_home=${XDG_CACHE_HOME:-$HOME/.cache}/ci-eval-tests/actionlint
  [ -x "$actionlint_home/bin/actionlint" ] || micromamba create --yes --quiet -p "$actionlint_home" -c conda-forge actionlint
  export PATH=$PATH:$actionlint_home/bin
fi

if ! command -v chromium >/dev/null && ! command -v google-chrome >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core
fi
