"""The action image's size and cold build time, beside a plain `pip install` of the same lock file.

python -m benchmarks.image [--base IMAGE]

The two are built at the same time, with no layer cache, so that a busy machine slows both alike.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.action_image import build_command
from tests.support.needs import PROJECT

PLAIN = """
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
ARG PIP_INDEX_URL
ARG EXTRA_CA_CERTIFICATES
RUN command -v git \\
    || { apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*; }
COPY . /opt/ci-eval
RUN { cat /etc/ssl/certs/ca-certificates.crt; echo "$EXTRA_CA_CERTIFICATES"; } >/tmp/ca.pem \\
    && python3 -m venv /opt/venv \\
    && /opt/venv/bin/pip install --cert /tmp/ca.pem --no-cache-dir -r /opt/ci-eval/requirements.lock
"""


def megabytes(image):
    return int(subprocess.check_output(["docker", "image", "inspect", "--format", "{{.Size}}", image])) / 1e6


def build(name, dockerfile, base):
    tag = f"ci-eval-benchmark/{name}:{os.getpid()}"
    started = time.monotonic()
    command = [*build_command(tag, "--quiet", "--no-cache", "--file", dockerfile, base=base), PROJECT]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    figures = {"seconds": round(time.monotonic() - started), "mb_over_base": round(megabytes(tag) - megabytes(base))}
    subprocess.run(["docker", "image", "rm", tag], check=True, stdout=subprocess.DEVNULL)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--base", default=os.environ.get("CI_EVAL_IMAGE", "python:3.12-slim-bookworm"))
    base = parser.parse_args().base
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        Path(folder, "Dockerfile").write_text(PLAIN)
        files = {"ours": PROJECT / "Dockerfile", "plain": Path(folder, "Dockerfile")}
        builds = {name: pool.submit(build, name, path, base) for name, path in files.items()}
        figures = {name: each.result() for name, each in builds.items()}
    print(json.dumps({"base": base, "base_mb": round(megabytes(base)), **figures, "load": os.getloadavg()[0]}))


if __name__ == "__main__":
    main()
