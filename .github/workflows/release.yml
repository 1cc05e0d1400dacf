# Run by hand on main. Publishes the image, tags a commit whose action.yml names it, and moves the major tag there.
name: release

on:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: release

jobs:
  checks:
    if: github.ref == 'refs/heads/main'
    uses: ./.github/workflows/checks.yml

  release:
    needs: checks
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v7
      - name: Read the version
        run: |
          version=$(python3 -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if git ls-remote --exit-code --tags origin "v$version"; then
            echo "::error::v$version is already released; raise the version in pyproject.toml and ci_eval/__init__.py"
            exit 1
          fi
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Publish the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$IMAGE:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --metadata-file "$RUNNER_TEMP/image.json" .
      - name: Tag the release
        run: |
          digest=$(jq --raw-output '."containerimage.digest"' "$RUNNER_TEMP/image.json")
          .github/tag-release.sh "$VERSION" "$IMAGE@$digest"
          gh release create "v$VERSION" --verify-tag --generate-notes
