"""Does the cap hold against a server that bills all it can?

    python benchmarks/cap.py [RUNS]

Each seeded run has 16 calls in flight and goes on until a cap in dollars, tokens or calls stops it. The loopback
server keeps its own bill. It counts a token for each byte of the prompt, mostly uses up the limit on output, and
bills in full for calls that time out, break off, fail with a 500 or report no usage.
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
from dataclasses import dataclass
from pathlib import Path

from ci_eval.models.sample_id import SampleId

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import BudgetExhausted, ProviderError
from ci_eval.models import read_model
from ci_eval.models.base import Prompt
from ci_eval.results import Cap
from tests.support.provider import Fail, Provider, Say

IN_FLIGHT = 16
TIMEOUT = 3
FATES = {"answered": 12, "no usage": 3, "timed out": 1, "broke off": 1, "500": 2, "429": 1}


@dataclass
class Run:
    cap: float
    billed: float  # by the server
    counted: float  # by the budget
    stopped_by_cap: bool
    most_at_once: int
    fates: Counter


def run_once(seed, folder):
    chance = random.Random(seed)
    unit = ("usd", "tokens", "calls")[seed % 3]
    limit, copies = chance.choice([64, 512, 2048]), chance.choice([1, 1, 3])
    calls = chance.randint(18, 26)
    tokens = calls * copies * (500 + limit)
    cap = {"usd": round(tokens * 2e-6, 4), "tokens": tokens, "calls": calls}[unit]
    fates = []
    all_in_flight = threading.Event()

    def script(call):
        if call.number == IN_FLIGHT - 1:
            all_in_flight.set()
        all_in_flight.wait(TIMEOUT)
        draw = random.Random(f"{seed}:{call.number}")
        fates.append(fate := draw.choices(list(FATES), list(FATES.values()))[0])
        made = call.body["max_tokens"] if draw.random() < 0.8 else draw.randint(1, call.body["max_tokens"])
        used = (len(call.prompt.encode()) + 20, made * call.body.get("n", 1))
        soon = {"retry-after-ms": "5"}
        return {
            "answered": Say("ok", tokens=used, delay=0.1),
            "no usage": Say("ok", tokens=used, usage=False, delay=0.1),
            "timed out": Say("late", tokens=used, delay=2 * TIMEOUT),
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
        model = spec.open(RunContext(budget=budget, cache=Cache(folder / "cache"), sandbox=None, environ={}))

        def ask(thread):
            draw = random.Random(f"{seed}/{thread}")
            for sample in itertools.count():
                try:
                    model.complete(
                        Prompt(text=draw.choice("aé漢🙂") * draw.randint(1, 200)), SampleId(draw=f"{thread}:{sample}")
                    )
                except ProviderError:
                    time.sleep(0.5)
                except BudgetExhausted as error:
                    return f"budget.{unit}" in str(error)
            return False

        with ThreadPoolExecutor(IN_FLIGHT) as pool:
            stopped = all(list(pool.map(ask, range(IN_FLIGHT))))
        model.close()
        time.sleep(0.5)  # a call that was given up on may only now reach the server
    return Run(
        cap, getattr(server.bill, unit), getattr(budget.spent, unit), stopped, server.most_at_once, Counter(fates)
    )


def main(count):
    def run(seed):
        with tempfile.TemporaryDirectory() as folder:
            return run_once(seed, Path(folder))

    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(run, range(count)))
    shares = sorted(each.billed / each.cap for each in runs)
    over = sum(each.billed > each.cap for each in runs)
    figures = {
        "runs": count,
        "billed over the cap": over,
        "billed more than was counted": sum(each.billed > each.counted for each in runs),
        "stopped by the cap": sum(each.stopped_by_cap for each in runs),
        f"reached {IN_FLIGHT} calls at once": sum(each.most_at_once >= IN_FLIGHT for each in runs),
        "share of the cap billed": {"median": round(shares[count // 2], 3), "most": round(shares[-1], 3)},
        "calls": sum((each.fates for each in runs), Counter()),
        "cpu seconds": round(time.process_time()),
    }
    print(json.dumps(figures, indent=2))
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000))
