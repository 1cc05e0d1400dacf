"""Sample a pool of a model's replies for the `replay` provider, for each public function of one Python module.

python benchmarks/study/record_replies.py URL MODULE FILE SAMPLES >> modules.jsonl
"""

import ast
import json
import sys
import textwrap
import time
from pathlib import Path

import jinja2
import requests

PROMPTS = Path(__file__).parents[2] / "examples/study/prompts"
ASKS = {"typical": "typical calls to", "unusual": "unusual inputs to"}
# A local model sends no bill, so its tokens are priced like a small hosted model's, in US dollars per million.
INPUT_PRICE, OUTPUT_PRICE = 0.10, 0.40
TEMPERATURE, MAX_TOKENS = 0.7, 160


def functions(source):
    for node in ast.parse(source).body:
        prefix, members = (f"{node.name}.", node.body) if isinstance(node, ast.ClassDef) else ("", [node])
        for member in members:
            if isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
                yield prefix + member.name, textwrap.dedent(ast.get_source_segment(source, member, padded=True))


def record(url, module, function, source, template, seed):
    prompt = jinja2.Template((PROMPTS / f"{template}.j2").read_text()).render(locals())
    body = {"messages": [{"role": "user", "content": prompt}], "temperature": TEMPERATURE, "max_tokens": MAX_TOKENS}
    started = time.monotonic()
    response = requests.post(f"{url}/chat/completions", json=body | {"seed": seed}, timeout=900)
    response.raise_for_status()
    usage, (choice,) = response.json()["usage"], response.json()["choices"]
    usd = (usage["prompt_tokens"] * INPUT_PRICE + usage["completion_tokens"] * OUTPUT_PRICE) / 1e6
    return {
        "match": f"{ASKS[template]} `{function}` in `{module}`",
        "reply": choice["message"]["content"],
        "finish": "truncated" if choice["finish_reason"] == "length" else "complete",
        "cost": {"usd": round(usd, 7), "tokens": usage["total_tokens"], "seconds": round(time.monotonic() - started)},
    }


def main(url, module, file, samples):
    for function, source in functions(Path(file).read_text()):
        for template in ASKS:
            for seed in range(int(samples)):
                print(json.dumps(record(url, module, function, source, template, seed)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
