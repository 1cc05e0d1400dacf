"""A tiny repository to evaluate, and its model, which does well as long as the prompt says `careful`."""

import json

from tests.support.provider import Fail

KEY = "sk-only-for-the-loopback-model"
CASES = 8
HARMFUL = {"prompt.j2": "Multiply by {{ n }}.\nBe quick."}
HARMLESS = {"prompt.j2": "Multiply by {{ n }}.\nBe very careful."}
OUTAGE = {"prompt.j2": "Multiply by {{ n }}.\nThere is an outage."}
UNRELATED = {"README.md": "Hello"}

_CONFIG = """
version: 1
budget: {usd: 1}
gate: {rule: paired, resample: false}
models:
  coder: {provider: openai, model: small, base_url: %s, api_key_env: KEY, price: {input: 1, output: 2}}
suites:
  multiply: {kind: codegen, model: coder, prompt: prompt.j2, cases: cases.json, returns: value}
"""


def files(url):
    cases = [{"id": f"times-{n}", "vars": {"n": n}, "input": 3, "expected": 3 * n} for n in range(2, CASES + 2)]
    return {
        "ci-eval.yml": _CONFIG % url,
        "cases.json": json.dumps(cases),
        "prompt.j2": "Multiply by {{ n }}.\nBe careful.",
    }


def model(call):
    if "outage" in call.prompt:
        return Fail(503, headers={"x-should-retry": "false"})
    factor = call.prompt.split()[2].rstrip(".")
    body = f"return x * {factor}" if "careful" in call.prompt else "raise ValueError('\\n::error::@octocat ##[error]')"
    return f"```python\ndef execute(x):\n    {body}\n```"
