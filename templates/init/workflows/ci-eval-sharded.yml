# The gate on several machines. Use it in place of ci-eval.yml and ci-eval-baseline.yml.
# The shards split the config's one cap. Require the commit status `ci-eval/ci-eval.yml` in your branch rules.
name: ci-eval

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # `edited` measures again when the base branch changes
  merge_group:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1,4" # twice a week, as GitHub drops a cache that was unused for 7 days

permissions: {}

concurrency:
  group: ci-eval-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      CACHE: ci-eval-${{ matrix.shard }}of${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      # Two caches share the folder: what the default branch has paid for, and what earlier pushes here have.
      - uses: actions/cache/restore@v5
        with:
          path: .ci-eval-cache
          key: ${{ env.CACHE }}-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ env.CACHE }}-baseline-
      - uses: actions/cache/restore@v5
        with:
          path: .ci-eval-cache
          key: ${{ env.CACHE }}-change-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ env.CACHE }}-change-
      - id: eval
        uses: org/ci-eval@v1
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always() && steps.eval.outputs.verdict != 'skipped'
        uses: actions/cache/save@v5
        with:
          path: .ci-eval-cache
          key: ${{ env.CACHE }}-${{ github.event_name == 'pull_request' && 'change' || 'baseline' }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: ci-eval-shard-${{ matrix.shard }}
          path: |
            ci-eval-out/report.json
            ci-eval-out/shard-cache.zip
          overwrite: true

  ci-eval:
    needs: shard
    # A skipped job counts as a pass, so this one runs whatever became of the shards.
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # for the branch ci-eval-data
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      # This job draws the fresh samples. They are kept so that a rerun replays them.
      - uses: actions/cache/restore@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-joined-${{ github.sha }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ci-eval-joined-${{ github.sha }}-
      - uses: actions/download-artifact@v7
        continue-on-error: true
        with:
          pattern: ci-eval-shard-*
          path: ${{ runner.temp }}/ci-eval-shards
      - uses: org/ci-eval@v1
        with:
          reports: ${{ runner.temp }}/ci-eval-shards
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always() && hashFiles('.ci-eval-cache/ci-eval-cache-format')
        uses: actions/cache/save@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-joined-${{ github.sha }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: ci-eval-report
          path: ci-eval-out
          overwrite: true
