"""Does a run keep to the pace that each provider allows, and measure every case?

    python benchmarks/providers.py [PROFILE ...]

A whole run of 60 cases on two sides against each loopback profile, in real time, with default settings and a cap of
$2. The ratio is the time from the first call let through to the last, over the least that the limit allows.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.profiles import PROFILES, Anthropic, Profile
from tests.support.provider import Fail, Provider
from tests.support.repos import Repo
from tests.support.scenario import Scenario, by_prompt

CASES, CAP, LATENCY = 60, 2, 0.5


class NoBurst(Anthropic):
    """The hardest limit to keep up with: a call that comes late is lost time."""

    burst, rate = 2, 3

    def retry_after(self, wait):
        return {"retry-after-ms": 1000 * wait}


class TwoAtOnce(Profile):
    burst, thinks = float("inf"), False

    def wait(self):
        return int(len(self.admitted) > 1 and time.monotonic() < self.admitted[-2] + self.latency)

    def limited(self, wait):
        return Fail(429, headers=self.retry_after(wait))

    def least_seconds(self, calls):
        return (calls - 2) / 2 * self.latency


class Outage(Profile):
    burst, thinks = float("inf"), False

    def reject(self, call):
        return Fail(503) if len(self.admitted) >= 20 and time.monotonic() < self.admitted[19] + 55 else None


SERVERS = PROFILES | {"bucket of 2": NoBurst, "2 at once": TwoAtOnce, "outage of 55 s": Outage}


def measure(name):
    profile = SERVERS[name](by_prompt, latency=LATENCY)
    with tempfile.TemporaryDirectory() as folder, Provider(profile) as server:
        model = {"model": profile.model, "max_tokens": None, **dict(profile.entry)}
        scenario = Scenario(Repo(Path(folder, "repo")), server)
        scenario.start(CASES, models={"coder": model}, budget={"usd": CAP}, gate={"early_stop": False})
        report = scenario.edit("as good").run()
    seconds, least = profile.admitted[-1] - profile.admitted[0], profile.least_seconds(2 * CASES)
    ratio = f"{seconds / least:.2f}" if least else "no limit"
    (suite,) = report.suites
    cells = (name, suite.measured, f"${server.bill.usd:.2f}", f"${report.spend.usd:.2f}", f"{seconds:.0f} s", ratio)
    is_sound = suite.measured == CASES and suite.head == 1 and server.bill.usd <= CAP
    return cells, is_sound and (not least or seconds <= 1.2 * least)


def main(names):
    with ThreadPoolExecutor(len(names)) as pool:  # they mostly wait
        rows = list(pool.map(measure, names))
    print("| Server | Cases measured | Billed | Counted | Time | Ratio |\n| --- | --- | --- | --- | --- | --- |")
    for cells, _ in rows:
        print(f"| {' | '.join(map(str, cells))} |")
    return 0 if all(is_met for _, is_met in rows) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(SERVERS)))
