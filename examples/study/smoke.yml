# Every strategy on one small module, with no key and no server:
#   ci-eval study examples/study/smoke.yml --out study
version: 1
cap: {usd: 0.10}

models:
  # Replies of SmolLM2-360M-Instruct to the two prompts below.
  smollm2: {provider: replay, file: replies.jsonl}
prompts: [prompts/typical.j2, prompts/unusual.j2]
embedding: {model: lexical}

repositories:
  - {name: shop, source: {type: local, path: shop, src_path: shop}, model: smollm2}

strategies: [bandit, ucb, ppo, bayes, genetic, b0, b1, b2]
# Budgets in iterations give the same results on any machine.
budgets:
  - {name: short, iterations: 4, usd: 0.0004}
  - {name: long, iterations: 8, usd: 0.0008}
share_runs: true
seeds: 2
reruns: 1
