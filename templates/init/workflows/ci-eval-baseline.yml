# Measures the default branch, so that pull requests find the base in the cache, and keeps the history and the badge.
# The weekly run samples afresh, and fails if the scores have drifted.
name: ci-eval baseline

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1,4" # twice a week, as GitHub drops a cache that was unused for 7 days
  workflow_dispatch:

permissions:
  contents: write # for the branch ci-eval-data
  statuses: write

concurrency:
  group: ci-eval-baseline-${{ github.ref }}

jobs:
  baseline:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/cache/restore@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ci-eval-baseline-
      - uses: org/ci-eval@v1
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always()
        uses: actions/cache/save@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-baseline-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: ci-eval-report
          path: ci-eval-out
          overwrite: true
