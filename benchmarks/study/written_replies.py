"""Makes the pool of replies for packages.yml, with any model that can be handed text.

python benchmarks/study/written_replies.py prompts DIR                 # writes DIR/PACKAGE/NN.prompt
python benchmarks/study/written_replies.py pool DIR > packages.jsonl   # once each has its NN.reply

The prompts are those of `b0`: the built-in one for each of the largest functions, before any test exists.
"""

import json
import subprocess
import sys
from pathlib import Path

import yaml

PROMPTS_PER_PACKAGE = 36
# Claude Sonnet 4.5's list price, in US dollars for a million tokens.
INPUT_PRICE, OUTPUT_PRICE = 3.0, 15.0
CHARACTERS_PER_TOKEN = 3.5


def write_prompts(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "silent.jsonl").write_text('{"reply": ""}\n')
    study = yaml.safe_load(Path(__file__).with_name("packages.yml").read_text())
    # A package pools the iterations of its modules, and each of these has ten or more.
    suite = {"kind": "optimizer", "scope": "package", "strategy": "b0", "model": "silent", "iterations": 4}
    suites = {
        each["source"]["name"]: suite | {"repository": {"source": each["source"]}, "embedding": study["embedding"]}
        for each in study["repositories"]
    }
    models = {"silent": {"provider": "replay", "file": "silent.jsonl"}}
    (folder / "ci-eval.yml").write_text(json.dumps({"models": models, "suites": suites, "sandbox": study["sandbox"]}))
    subprocess.run([sys.executable, "-m", "ci_eval", "run", "--jobs", "1"], cwd=folder)
    for suite in json.loads((folder / "ci-eval-out/report.json").read_text())["suites"]:
        asked = [each["prompt"] for case in suite["cases"] for each in case["head"]["details"].get("exchanges", ())]
        (folder / suite["name"]).mkdir(exist_ok=True)
        for number, prompt in enumerate(asked[:PROMPTS_PER_PACKAGE], 1):
            (folder / suite["name"] / f"{number:02}.prompt").write_text(prompt)


def print_pool(folder):
    for path in sorted(folder.glob("*/*.prompt")):
        prompt, reply = path.read_text(), path.with_suffix(".reply").read_text()
        read, written = (round(len(text) / CHARACTERS_PER_TOKEN) for text in (prompt, reply))
        cost = {"usd": round((read * INPUT_PRICE + written * OUTPUT_PRICE) / 1e6, 6), "tokens": read + written}
        # The first line names the function and its module.
        print(json.dumps({"match": prompt.partition("\n")[0], "reply": reply, "cost": cost}))


if __name__ == "__main__":
    {"prompts": write_prompts, "pool": print_pool}[sys.argv[1]](Path(sys.argv[2]))
