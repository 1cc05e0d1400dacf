# actionlint, act and Chromium, for the tests of the workflows and of report.html.
# shellcheck shell=bash

for program in actionlint act; do
  if ! command -v "$program" >/dev/null; then
    program_home=${XDG_CACHE_HOME:-$HOME/.cache}/ci-eval-tests/$program
    [ -x "$program_home/bin/$program" ] || micromamba create --yes --quiet -p "$program_home" -c conda-forge "$program"
    export PATH=$PATH:$program_home/bin
  fi
done

if ! command -v chromium >/dev/null && ! command -v google-chrome >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core
fi
