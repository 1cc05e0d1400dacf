# Whole packages: the default strategy, against plain search and random choice.
version: 1
cap: {usd: 50}
sandbox: {kind: process}

models:
  # Model-written, from the prompts of written_replies.py alone.
  capable: {provider: replay, file: packages.jsonl}
embedding: {model: lexical}

repositories:
  - &package
    source: {type: pypi, name: sqlparse, version: 0.6.1, src_path: sqlparse}
    scope: package
    model: capable
  - <<: *package
    source: {type: pypi, name: isort, version: 9.0.2, src_path: isort}
  - <<: *package
    source: {type: pypi, name: tomlkit, version: 0.15.3, src_path: tomlkit}
  - <<: *package
    source: {type: pypi, name: markdown, version: 3.11.4, src_path: markdown}
  - <<: *package
    source: {type: pypi, name: mistune, version: 3.4.0, src_path: src/mistune}
  - <<: *package
    source: {type: pypi, name: marshmallow, version: 4.4.0, src_path: src/marshmallow}

strategies: [genetic, b2, random]
budgets:
  - {name: 15 s, cpu_seconds: 15, usd: 0.15}
seeds: 5
reruns: 0
