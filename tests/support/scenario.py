"""A repository with one code-generation suite, and a loopback model whose answers a test decides."""

import json
import os
import re

import yaml

from ci_eval.run.engine import run
from ci_eval.run.request import Progress, RunRequest

KEY = "sk-test-0123456789abcdef"
RIGHT = 'def execute(input):\n    return {"result": "[1]"}'
WRONG = 'def execute(input):\n    return {"result": "[2]"}'


def case_of(call):
    return int(re.search(r"case-(\d+)", call.prompt)[1])


def by_prompt(call):
    """A prompt that says `break N` fails the first N cases."""
    asked = re.search(r"break (\d+)", call.prompt)
    return WRONG if asked and case_of(call) < int(asked[1]) else RIGHT


def cases(numbers, **fields):
    common = {"csv_sample": "a\n1\n", "csv_full": "a\n1\n", "desired_schema": {}, "expected_json_out": [1]}
    return [{"id": f"case-{n}", "name": f"case-{n}", "description": "d", **common, **fields} for n in numbers]


def merged(base, edits):
    result = dict(base)
    for key, value in edits.items():
        is_nested = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if is_nested else value
    return {key: value for key, value in result.items() if value is not None}


class Scenario:
    def __init__(self, repo, server):
        self.repo, self.server = repo, server
        self.base = None
        self.environ = {**os.environ, "TEST_KEY": KEY}
        self.model = {
            "provider": "openai",
            "model": "small",
            "base_url": server.url,
            "api_key_env": "TEST_KEY",
            "max_tokens": 64,
            "price": {"input": 1, "output": 2},
        }
        self.suite = {"kind": "codegen", "model": "coder", "prompt": "prompt.j2", "cases": "cases.json"}
        self.config = {
            "version": 1,
            "sandbox": {"kind": "process"},
            "models": {"coder": self.model},
            "suites": {"csv": self.suite},
        }

    def edit(self, prompt=None, cases=None, files=None, **config):
        """Config keys are merged in, and None removes one."""
        self.config = merged(self.config, config)
        self.repo.write({"ci-eval.yml": yaml.safe_dump(json.loads(json.dumps(self.config)))} | (files or {}))
        if prompt is not None:
            self.repo.write({"prompt.j2": "{{ name }} " + prompt})
        if cases is not None:
            self.repo.write({"cases.json": json.dumps(cases)})
        return self

    def start(self, count=8, prompt="good", files=None, **config):
        self.edit(prompt, cases(range(count)), files, **config)
        self.base = self.repo.commit()
        return self

    def run(self, **request):
        defaults = {"config": self.repo.root / "ci-eval.yml", "environ": self.environ, "base": self.base, "jobs": 2}
        return run(RunRequest(**defaults | request), Progress())

    def calls_during(self, **request):
        before = len(self.server.calls)
        report = self.run(**request)
        return report, self.server.calls[before:]
