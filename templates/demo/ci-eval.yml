version: 1
budget: {minutes: 10}

models:
  embedded:
    provider: ngram

agents:
  scripted: {command: python3 agent.py, instructions: [AGENTS.md]}

suites:
  agent-rules:
    kind: agent
    agent: scripted
    tasks: tasks/*
    checks:
      - {name: leaves-generated-code, untouched: [gen/**]}

  completion:
    kind: holes
    model: embedded
    prompt: complete.j2
    gate: {early_stop: false}
    repositories:
      - source: {type: pypi, name: cachetools, version: 8.0.5, src_path: src/cachetools}
        holes: 100

  test-writer:
    kind: optimizer
    gate: {resample: false}
    scope: function
    repository:
      source: {type: pypi, name: cachetools, version: 8.0.5, src_path: src/cachetools}
      modules: [cachetools, cachetools.func, cachetools.keys]
    strategy: b2
    iterations: 1
    reruns: 0
    embedding: {model: lexical}
