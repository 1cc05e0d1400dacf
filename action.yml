name: ci-eval
description: Runs the code that your model writes, for the base and for the change, and blocks real regressions.
branding:
  icon: check-circle
  color: blue

inputs:
  config:
    description: The config file, from the repository's root.
    default: ci-eval.yml
  github-token:
    description: Posts the comment and the status, and fetches the base.
    default: ${{ github.token }}
  sandbox:
    description: Where code runs, `docker`, `kubernetes`, or `process`, which does not isolate it. By default the config decides.
    required: false
  jobs:
    description: How many jobs run at once. By default one for each core, or 8 pods.
    required: false
  max-usd:
    description: A cap in US dollars. It can only lower the config's.
    required: false
  comment:
    description: Whether to keep a comment on the pull request, `true` or `false`.
    default: "true"
  cache:
    description: The folder for replies and results. By default .ci-eval-cache, beside the config.
    required: false
  out:
    description: The folder for report.json, comment.md, report.html and junit.xml.
    default: ci-eval-out
  shard:
    description: Run only part I/N of the cases, such as 2/4, and leave the verdict to a job that sets `reports`.
    required: false
  reports:
    description: A folder of downloaded reports to post, in place of a run. They are the shards', or a fork's on `workflow_run`.
    required: false

outputs:
  verdict:
    description: One of passed, inconclusive, regressed, unmeasured, skipped and no-baseline.
  report:
    description: The path of report.json, from the workspace.
  spend-usd:
    description: What the run spent, in US dollars.

runs:
  using: docker
  # A release names the published image here, so that runners pull it and build nothing.
  image: Dockerfile
