# ci-eval on itself: the action as this commit builds it, on the suites of the root ci-eval.yml.
name: ci-eval

on:
  pull_request:
    types: [opened, synchronize, reopened, edited]
  merge_group:
  push:
    branches: [main]

permissions:
  contents: write # for the branch ci-eval-data
  pull-requests: write
  statuses: write

concurrency:
  group: ci-eval-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci-eval:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/cache/restore@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ci-eval-
      - id: eval
        uses: ./
      # A step of its own, so that what was paid for is kept even when the gate fails.
      - if: always() && steps.eval.outputs.verdict != 'skipped'
        uses: actions/cache/save@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: ci-eval-report
          path: ci-eval-out
          overwrite: true
