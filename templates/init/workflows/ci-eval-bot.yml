# Answers `/ci-eval run` and `/ci-eval accept`, and posts for forks and Dependabot.
# Strangers can start these jobs, so they check out only the default branch. Never add a `ref` to the checkouts.
name: ci-eval bot

on:
  issue_comment:
    types: [created]
  workflow_run:
    workflows: [ci-eval]
    types: [completed]

permissions: {}

jobs:
  command:
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/ci-eval')
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # Restored but never saved, as a fork's results do not belong in the default branch's cache.
      - uses: actions/cache/restore@v5
        with:
          path: .ci-eval-cache
          key: ci-eval-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ci-eval-baseline-
      - uses: org/ci-eval@v1
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: ci-eval-report
          path: ci-eval-out
          overwrite: true

  # This job gets no keys.
  relay:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      (github.event.workflow_run.head_repository.id != github.event.repository.id ||
      github.event.workflow_run.actor.login == 'dependabot[bot]')
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: read
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # Outside the workspace, so that the upload can replace none of its files.
      - uses: actions/download-artifact@v7
        continue-on-error: true
        with:
          name: ci-eval-report
          path: ${{ runner.temp }}/ci-eval-report
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: org/ci-eval@v1
        with:
          reports: ${{ runner.temp }}/ci-eval-report
