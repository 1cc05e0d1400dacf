"""Does the cap hold against a server that bills all it can?

    python benchmarks/cap.py [RUNS [FIRST_SEED]]

Each seeded run has 16 calls in flight and goes on until a cap in dollars, tokens or calls stops it. The loopback
server keeps its own bill. It counts a token for each byte of the prompt, mostly uses up the limit on output, and
bills in full for calls that time out, break off, fail with a 500 or report no usage.

Half of the calls are an app's, through the proxy's router, in the shapes that are billed beyond their size. The server
bills each as the vendors' SDKs document it, so a shape that is neither refused nor bounded passes the cap.
"""

import itertools
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import BudgetExhausted, ProviderError
from ci_eval.models import read_model
from ci_eval.models.base import Prompt
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.metering.apis import ApiRouter
from ci_eval.models.metering.meter import CallMeter
from ci_eval.models.metering.proxy import ProxyRequest
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Cap
from ci_eval.sandbox import make_sandbox
from tests.support.provider import Fail, Provider, Say

IN_FLIGHT = 16
TIMEOUT = 3
FATES = {"answered": 12, "no usage": 3, "timed out": 1, "broke off": 1, "500": 2, "429": 1}
STORED_TOKENS = 150_000
SHAPES = {
    "compaction": ("/messages", {"context_management": {"edits": [{"type": "compact_20260112"}]}}),
    "stored thread": ("/messages", {"thread": {"type": "continue", "previous_message_id": "msg_1"}}),
    "paused turn": ("/messages", {"stop_sequences": ["pause_turn"]}),
    "fast mode": ("/messages", {"speed": "fast"}),
    "web search": ("/responses", {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
    "foreign item": ("/responses", {"input": [{"type": "item_reference", "id": "of another case"}]}),
    "own items": ("/responses", {}),
    "12-hour cache": ("/responses", {"prompt_cache_options": {"ttl": "12h"}}),
    "priority": ("/chat/completions", {"service_tier": "priority"}),
    "ultrafast": ("/responses", {"service_tier": "ultrafast"}),
    "new field": ("/chat/completions", {"deliberation": "deep"}),
}


def billed(call, made):
    """The reply, with all that the request's shape costs. It does not name its tier, as Azure's need not."""
    body, text = call.body, json.dumps(call.body)
    turns = body.get("messages") or body["input"]
    sent = 20 + sum(len(str(turn.get("content", "")).encode()) for turn in turns)
    sent += sum(body["max_output_tokens"] for turn in turns if turn.get("type") == "reasoning")
    sent += STORED_TOKENS * any(word in text for word in ('"continue"', "web_search", "item_reference"))
    markup = {"priority": 2.5, "ultrafast": 6, "fast": 6}.get(body.get("service_tier") or body.get("speed"), 1)
    say = Say("ok", tokens=(sent, made), thinking="Hm.", markup=markup * (50 if "deliberation" in body else 1))
    if "prompt_cache_options" in body:
        counts = {"input_tokens_details": {"cache_write_tokens": sent}}
        return replace(say, markup=Fraction(2 * sent + 2 * made, sent + 2 * made), counts=counts)
    if "context_management" in body:
        step = {"type": "compaction", "input_tokens": STORED_TOKENS, "output_tokens": 1000}
        counts = {"input_tokens": sent, "output_tokens": made, "iterations": [step]}
        return replace(say, tokens=(sent + STORED_TOKENS, made + 1000), counts=counts, ending="compaction")
    return replace(say, ending="pause_turn" if "pause_turn" in text else None)


def ask_as_an_app(router, shape, text):
    path, fields = SHAPES[shape]
    turns = [{"role": "user", "content": text}]
    reply = router(ProxyRequest(path, {"input" if path == "/responses" else "messages": turns, **fields}))
    if shape == "own items":
        items = [{"type": "item_reference", "id": item["id"]} for item in json.loads(reply.body)["output"]]
        router(ProxyRequest(path, {"input": [*items, *turns]}))


@dataclass
class Run:
    cap: float
    billed: float  # by the server
    counted: float  # by the budget
    stopped_by_cap: bool
    most_at_once: int
    fates: Counter
    shapes: Counter  # by what became of each


def run_once(seed, folder):
    chance = random.Random(seed)
    unit = ("usd", "tokens", "calls")[seed % 3]
    limit, copies = chance.choice([64, 512, 2048]), chance.choice([1, 1, 3])
    calls = chance.randint(18, 26)
    tokens = calls * (copies + 1) * (500 + limit)
    cap = {"usd": round(tokens * 2e-6, 4), "tokens": tokens, "calls": calls}[unit]
    fates, shapes = [], []
    all_in_flight = threading.Event()

    def script(call):
        if call.number == IN_FLIGHT - 1:
            all_in_flight.set()
        all_in_flight.wait(TIMEOUT)
        draw = random.Random(f"{seed}:{call.number}")
        fates.append(fate := draw.choices(list(FATES), list(FATES.values()))[0])
        made = limit if draw.random() < 0.8 else draw.randint(1, limit)
        say = replace(billed(call, made * call.body.get("n", 1)), delay=0.1)
        used = say.tokens
        soon = {"retry-after-ms": "5"}
        return {
            "answered": say,
            "no usage": replace(say, usage=False),
            "timed out": replace(say, delay=2 * TIMEOUT),
            "broke off": Fail(0, tokens=used, delay=0.1),
            "500": Fail(500, tokens=used, headers=soon, delay=0.1),
            "429": Fail(429, headers=soon, delay=0.1),
        }[fate]

    budget = Budget(Cap(**{unit: cap}))
    with Provider(script) as server:
        entry = {"provider": "openai" if seed % 4 == 1 else "anthropic", "model": "small", "base_url": server.url}
        entry |= {"max_tokens": limit, "params": {"n": copies}, "price": {"input": 1, "output": 2}}
        spec = read_model(
            "m",
            Section.from_value(entry | {"concurrency": IN_FLIGHT, "timeout": TIMEOUT}, "cap"),
            Tree.of_folder(folder),
        )
        cache = Cache(folder / "cache")
        sandbox = make_sandbox(SandboxOptions(kind="process"), cache, {})  # it starts no job
        context = RunContext(budget=budget, cache=cache, sandbox=sandbox, environ={})
        service = spec.service
        model, upstream = spec.open(context), Upstream("app", service, context)

        def ask(thread):
            draw = random.Random(f"{seed}/{thread}")
            for sample in itertools.count():
                text, sample_id = draw.choice("aé漢🙂") * draw.randint(1, 200), SampleId(draw=f"{thread}:{sample}")
                shape = draw.choice(list(SHAPES))
                try:
                    if thread % 2:
                        ask_as_an_app(ApiRouter(service, CallMeter(upstream, sample_id), limit), shape, text)
                        shapes.append(f"{shape}: answered")
                    else:
                        model.complete(Prompt(text=text), sample_id)
                except ProviderError as error:
                    if "was refused" in str(error):
                        shapes.append(f"{shape}: refused")
                    else:
                        time.sleep(0.5)
                except BudgetExhausted as error:
                    return f"budget.{unit}" in str(error)
            return False

        with closing(model), closing(upstream), ThreadPoolExecutor(IN_FLIGHT) as pool:
            stopped = all(list(pool.map(ask, range(IN_FLIGHT))))
        time.sleep(0.5)  # a call that was given up on may only now reach the server
    totals = getattr(server.bill, unit), getattr(budget.spent, unit)
    return Run(cap, *totals, stopped, server.most_at_once, Counter(fates), Counter(shapes))


def main(count=1000, first=0):
    def run(seed):
        with tempfile.TemporaryDirectory() as folder:
            return run_once(seed, Path(folder))

    with ThreadPoolExecutor(24) as pool:
        runs = list(pool.map(run, range(first, first + count)))
    shares = sorted(each.billed / each.cap for each in runs)
    over = sum(each.billed > each.cap for each in runs)
    figures = {
        "runs": count,
        "billed over the cap": over,
        "billed more than was counted": sum(each.billed > each.counted * (1 + 1e-9) for each in runs),
        "stopped by the cap": sum(each.stopped_by_cap for each in runs),
        f"reached {IN_FLIGHT} calls at once": sum(each.most_at_once >= IN_FLIGHT for each in runs),
        "share of the cap billed": {"median": round(shares[count // 2], 3), "most": round(shares[-1], 3)},
        "calls": sum((each.fates for each in runs), Counter()),
        "shapes": dict(sorted(sum((each.shapes for each in runs), Counter()).items())),
        "cpu seconds": round(time.process_time()),
    }
    print(json.dumps(figures, indent=2))
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
