# ci-eval on itself. It needs no key: the embedded model fills holes through the prompt that we ship as the default.
version: 1
budget: {minutes: 15}

models:
  embedded: {provider: ngram}

suites:
  default-prompt:
    kind: holes
    model: embedded
    prompt: templates/prompts/hole-completion.j2
    # A change to the action cannot move the score, but it should be seen to work on a real pull request.
    watch: [action.yml, Dockerfile, entrypoint.py, requirements.lock, ci_eval/action, ci_eval/github]
    repositories:
      - source: {type: pypi, name: cachetools, version: 8.0.5, src_path: src/cachetools}
        holes: 60
