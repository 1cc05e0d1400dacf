version: 1
models:
  # Model-written replies, so that this runs with no key. For a real model:
  #   writer: {provider: openai, model: gpt-4.1-mini, api_key_env: OPENAI_API_KEY}
  writer: {provider: replay, file: replies.jsonl}
suites:
  queries:
    kind: codegen
    language: sql
    model: writer
    system: app/prompts.py:SYSTEM
    prompt: app/prompts.py:QUESTION
    cases: cases.yml
