import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.models import read_model
from ci_eval.results import Cap
from ci_eval.sandbox import make_sandbox
from tests.support.llm_ls import stand_in
from tests.support.provider import Provider
from tests.support.repos import write_files


class Rig:
    """Reads and opens models in a folder of their own. Each `open` is a new run over the same cache."""

    key = "sk-test-0123456789abcdef"

    def __init__(self, folder, stack):
        self.root = folder / "repo"
        self.root.mkdir()
        self.cache = Cache(folder / "cache")
        self.environ = {"KEY": self.key}
        self.budget = None
        self.waits = []
        self._stack = stack
        self.use_sandbox()

    def serve(self, script="ok"):
        return self._stack.enter_context(Provider(script))

    def use_sandbox(self, kind="process"):
        environ = {**os.environ, **self.environ}
        self.sandbox = make_sandbox(SandboxOptions(kind=kind), self.cache, environ)
        self._stack.callback(self.sandbox.close)

    def llm_ls(self, server, release="0.5.3", **entry):
        """With the stand-in for that release, or with the executable at that path."""
        program = Path(release).read_bytes() if "/" in release else stand_in(release)
        self.write({"bin/llm-ls": program})
        usual = {
            "provider": "llm-ls",
            "path": "bin/llm-ls",
            "model": "small",
            "backend": "openai",
            "url": server.origin,
        }
        usual |= {"request_body": {"max_tokens": 32}, "api_key_env": "KEY", "price": {"input": 1, "output": 2}}
        return usual | entry

    def write(self, files):
        write_files(self.root, files)

    def read(self, entry, name="coder"):
        return read_model(name, Section.from_value(entry, "ci-eval.yml"), Tree.of_folder(self.root))

    def context(self, **cap):
        self.budget = Budget(Cap(**cap))
        shared = {"budget": self.budget, "cache": self.cache, "sandbox": self.sandbox, "environ": self.environ}
        return RunContext(**shared, waiting=lambda *wait: self.waits.append(wait))

    def open(self, entry, **cap):
        spec = self.read(entry) if isinstance(entry, dict) else entry
        model = spec.open(self.context(**cap))
        self._stack.callback(model.close)
        return model

    def hosted(self, server, **entry):
        price = {"input": 1, "output": 2}
        usual = {"provider": "openai", "model": "small", "max_tokens": 32, "api_key_env": "KEY", "price": price}
        return usual | {"base_url": server.url} | entry


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as stack:
        yield Rig(tmp_path, stack)
