version: 1
budget: {usd: 0.50}
models:
  app:
    provider: command
    command: python3 app/write_function.py
    setup_commands: [pip install openai]
    model: gpt-4.1-mini
    # For OpenAI itself, replace these two lines with `api_key_env: OPENAI_API_KEY`.
    base_url: http://127.0.0.1:8765/v1
    price: {input: 0.40, output: 1.60}
suites:
  functions:
    kind: codegen
    model: app
    returns: value
    cases: cases.yml
