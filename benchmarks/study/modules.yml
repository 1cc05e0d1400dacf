# The study of single modules behind README.md. It runs in the development environment, which has the Python tools.
version: 1
cap: {usd: 2}
sandbox: {kind: process}

models:
  # SmolLM2-360M-Instruct, sampled once by record_replies.py.
  smollm2: {provider: replay, file: modules.jsonl}
prompts: [../../examples/study/prompts/typical.j2, ../../examples/study/prompts/unusual.j2]
embedding: {model: lexical}

repositories:
  - &library
    source: {type: pypi, name: semver, version: 3.2.2, src_path: src/semver}
    modules: semver.version
    runner_command: python3.11
    setup_commands: []
  - <<: *library
    source: {type: pypi, name: inflection, version: 0.6.1, src_path: inflection}
    modules: inflection
    model: smollm2
  - <<: *library
    source: {type: pypi, name: isodate, version: 0.7.2, src_path: src/isodate}
    modules: isodate.isoduration
    model: smollm2
  - <<: *library
    source: {type: pypi, name: humanize, version: 4.17.0, src_path: src/humanize}
    modules: humanize.number
  - <<: *library
    source: {type: pypi, name: isort, version: 5.10.1, src_path: isort}
    modules: [isort.parse, isort.sorting, isort.wrap]
    size: larger
  - name: jsemver
    source:
      {type: github, owner: zafarkhaja, name: jsemver, revision: 75b5abe97ca55c4569ea84e09330db22a0df2db7, src_path: src/main/java}
    modules: com.github.zafarkhaja.semver.Version
  - <<: *library
    source: {type: pypi, name: boltons, version: 25.0.0, src_path: boltons}
    modules: boltons.strutils

strategies: [bandit, ucb, ppo, bayes, genetic, b0, b1, b2, random]
budgets:
  - {name: 2 s, cpu_seconds: 2, usd: 0.002}
  - {name: 5 s, cpu_seconds: 5, usd: 0.005}
  - {name: 10 s, cpu_seconds: 10, usd: 0.01}
share_runs: true
seeds: 5
reruns: 1
reward: {coverage: 0.4, mutation: 0.55, failures: 0.05, redundancy: 0.01, cost: 0.05}

pilot:
  repository: boltons
  gains: [[0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.3, 0.3, 0.4]]
  penalties: [[0, 0], [0.1, 0.05], [0.01, 0.5]]
ablations: {repositories: [semver, humanize], budget: 5 s}
transfer:
  - {learn_on: [boltons, isodate], apply_to: [semver, humanize, jsemver], strategies: [bandit, ppo], budget: 5 s}
  - {learn_on: [jsemver], apply_to: [semver], budget: 5 s}
