#!/usr/bin/env bash
# Usage: tag-release.sh VERSION IMAGE
# Pushes vVERSION and its major tag, on a commit beside the branch whose action.yml names the published image.
set -euo pipefail
version=$1 image=$2
major=v${version%%.*}

git switch --quiet --detach
sed -i "s|^  image: Dockerfile$|  image: docker://$image|" action.yml
git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
  commit --quiet --message "Release $version" action.yml
git push --quiet --atomic origin "HEAD:refs/tags/v$version" "+HEAD:refs/tags/$major"
