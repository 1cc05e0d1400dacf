version: 1
budget: {minutes: 10}

models:
  embedded:
    provider: ngram

suites:
  completion:
    kind: holes
    model: embedded
    prompt: prompts/complete.j2
    repositories:
      - source: {type: pypi, name: cachetools, version: 8.0.5, src_path: src/cachetools}
        holes: 100
