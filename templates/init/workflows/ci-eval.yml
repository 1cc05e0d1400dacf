# The gate. Require the commit status `ci-eval/ci-eval.yml` in your branch rules.
name: ci-eval

# No `paths` filter: a workflow that does not start leaves a required check waiting forever.
# A change that touches no suite is skipped inside the action.
on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # `edited` measures again when the base branch changes
  merge_group:

permissions:
  contents: read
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
      # Two caches share the folder: what the default branch has paid for, and what earlier pushes here have.
      - uses: actions/cache/restore@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ci-eval-baseline-
      - uses: actions/cache/restore@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-change-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ci-eval-change-
      - id: eval
        uses: org/ci-eval@v1
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      # A step of its own, so that what was paid for is kept even when the gate fails.
      - if: always() && steps.eval.outputs.verdict != 'skipped'
        uses: actions/cache/save@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-change-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: ci-eval-report
          path: ci-eval-out
          overwrite: true
