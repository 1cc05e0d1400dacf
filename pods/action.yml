name: ci-eval, for runners that are pods
description: The same action, installed on the runner, since a runner with no Docker cannot build or start its image.

inputs:
  config:
    description: The config file, from the repository's root.
    default: ci-eval.yml
  github-token:
    description: Posts the comment and the status, and fetches the base.
    default: ${{ github.token }}
  sandbox:
    description: Where code runs. The pull request that adds `sandbox.kind` would otherwise need Docker.
    default: kubernetes
  jobs:
    description: How many pods run at once.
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
    description: A folder of downloaded reports to post, in place of a run.
    required: false

outputs:
  verdict:
    description: One of passed, inconclusive, regressed, unmeasured, skipped and no-baseline.
    value: ${{ steps.eval.outputs.verdict }}
  report:
    description: The path of report.json, from the workspace.
    value: ${{ steps.eval.outputs.report }}
  spend-usd:
    description: What the run spent, in US dollars.
    value: ${{ steps.eval.outputs.spend-usd }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    # -I keeps the workspace's files, which are the change's, off the import path.
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/ci-eval"
        cd "$GITHUB_ACTION_PATH/.."
        "$RUNNER_TEMP/ci-eval/bin/python" -I -m pip install --quiet --no-compile --no-deps -r requirements.lock .
    - id: eval
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_GITHUB-TOKEN: ${{ inputs.github-token }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_JOBS: ${{ inputs.jobs }}
        INPUT_MAX-USD: ${{ inputs.max-usd }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_CACHE: ${{ inputs.cache }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_REPORTS: ${{ inputs.reports }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib"
        exec "$RUNNER_TEMP/ci-eval/bin/python" -I "$GITHUB_ACTION_PATH/../entrypoint.py"
