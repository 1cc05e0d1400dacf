# `ci-eval run --reference` checks these cases against their own solutions, and needs no model.
version: 1
budget: {calls: 200, minutes: 120}

# Two small models on local servers. Any OpenAI-compatible server can take their place.
models:
  smollm2-135m: &local
    provider: openai
    model: smollm2-135M
    base_url: http://127.0.0.1:8135/v1
    max_tokens: 256
    params: {temperature: 0}
    price: free
    concurrency: 1
    timeout: 600
  smollm2-360m:
    <<: *local
    model: smollm2-360M
    base_url: http://127.0.0.1:8360/v1

suites:
  csv-to-json:
    kind: codegen
    model: [smollm2-135m, smollm2-360m]
    system: prompts/system.j2
    prompt: prompts/csv.j2
    cases: cases/*.yml
