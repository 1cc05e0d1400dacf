"""What the action costs a pull request that touches no suite, and report.html with 10,000 cases.

python -m benchmarks.action_speed
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from ci_eval.run.outputs import write_outputs
from tests.action.project import UNRELATED, files
from tests.support import reports
from tests.support.browser import open_browser
from tests.support.github import GitHub
from tests.support.needs import PROJECT
from tests.support.runner import Hub

RUNS = 5
TYPE_A_WORD = """word => {
    const box = document.getElementById("search"), started = performance.now();
    box.value = word;
    box.dispatchEvent(new Event("input", {bubbles: true}));
    document.body.offsetHeight;
    return performance.now() - started;
}"""


def cpu_seconds(command, environ):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=environ, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def skipped_pull_request(folder):
    """Beside the time to import PyGithub alone, which any run that sets a status must pay."""
    with GitHub() as github:
        hub = Hub(folder, github, files("http://127.0.0.1:1/v1"))
        hub.environ = {"PATH": os.environ["PATH"]}
        trigger = hub.pull_request(hub.propose(UNRELATED))
        commands = [sys.executable, PROJECT / "entrypoint.py"], [sys.executable, "-c", "import github"]
        times = [[cpu_seconds(each, hub.prepare(trigger).environ) for each in commands] for _ in range(RUNS)]
        action, floor = (round(median(column), 2) for column in zip(*times, strict=True))
        return {"cpu_seconds": action, "import_pygithub": floor, "requests": len(github.requests) // RUNS}


def large_report(folder):
    report = reports.report(reports.suite(same=7000, wrong=2000, broke=600, fixed=400))
    started = time.process_time()
    write_outputs(report, folder)
    written = time.process_time() - started
    with open_browser() as browser:
        page = browser.new_page()
        loads = []
        for _ in range(RUNS):
            page.goto((folder / "report.html").as_uri())
            loads.append(page.evaluate("performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd"))
        page.get_by_text("All 10,000").click()
        searches = [page.evaluate(TYPE_A_WORD, f"keys.py:{n}") for n in range(1, RUNS + 1)]
    return {
        "write_cpu_seconds": round(written, 2),
        "html_mb": round((folder / "report.html").stat().st_size / 1e6, 1),
        "load_ms": round(median(loads)),
        "search_ms": round(median(searches)),
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        figures = {"skipped": skipped_pull_request(Path(folder)), "report": large_report(Path(folder, "out"))}
    print(json.dumps({**figures, "load": os.getloadavg()[0]}))


if __name__ == "__main__":
    main()
