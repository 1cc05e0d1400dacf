"""A small project, and ways to run holes on it with the Python that runs these tests."""

import json
import sys
from contextlib import closing, contextmanager

import pytest
import yaml

from ci_eval.cli.app import main
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.models import read_model
from ci_eval.models.base import Reply
from ci_eval.models.sample_id import USUAL_SAMPLE
from ci_eval.suites.holes.suite import load
from tests.support.context import make_context
from tests.support.needs import OWN_PYTEST
from tests.support.repos import write_files

PRICES = '''\
"""Prices."""


def total(prices):
    """The sum."""
    amount = 0
    for price in prices:
        price = abs(price)
        amount += price
    return amount


def discount(amount, percent):
    print("discounting")
    return amount - amount * percent // 100


def untested(amount):
    return (amount + 1) * 2
'''
SHOP = {
    "shop/pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n',
    "shop/shop/__init__.py": "",
    "shop/shop/prices.py": PRICES,
    "shop/shop/tips.py": "def tip(amount, percent):\n    return amount * percent // 100\n",
    "shop/tests/test_shop.py": """
        from shop.prices import discount, total
        from shop.tips import tip

        def test_total():
            assert total([1, -2]) == 3

        def test_empty_total():
            assert total([]) == 0

        def test_discount():
            assert discount(200, 10) == 180

        def test_tip():
            assert tip(200, 10) == 20

        def test_already_fails():
            assert total([]) == 1
    """,
}
SOURCE = {"type": "local", "path": "shop", "src_path": "shop"}


def hole(line, character, file="shop/prices.py", **more):
    return {"file": file, "cursor": {"line": line, "character": character}, **more}


RETURN_AMOUNT = hole(9, 11)
DISCOUNT = hole(14, 11)
DOCSTRING = hole(4, 4)


def write_shop(root, holes=None, files=None):
    write_files(root, SHOP | ({"holes.json": json.dumps(holes)} if holes else {}) | (files or {}))


def shop(**keys):
    return {"source": SOURCE, **OWN_PYTEST, **({} if "holes" in keys else {"holes_file": "holes.json"}), **keys}


def config(repositories=None, model=None, **keys):
    suite = {"kind": "holes", "model": "coder", "recheck": 0, **keys}
    if "testbed" not in keys:
        suite["repositories"] = repositories or [shop()]
    models = {"coder": model or {"provider": "ngram"}}
    return yaml.safe_dump({"version": 1, "sandbox": {"kind": "process"}, "models": models, "suites": {"s": suite}})


def load_suite(root, repositories=None, model=None, **keys):
    whole = Section.from_yaml(config(repositories, model, **keys).encode(), "ci-eval.yml")
    tree = Tree.of_folder(root)
    return load(whole.at("suites", "s"), tree, {"coder": read_model("coder", whole.at("models", "coder"), tree)})


class Says:
    """A model that gives these replies, one for each sample."""

    def __init__(self, *replies):
        self.replies = [each if isinstance(each, Reply) else Reply(text=each) for each in replies]

    def complete(self, prompt, sample):
        return self.replies[int(sample.name.rpartition(":")[2])]


class Opened:
    def __init__(self, suite, context):
        self.jobs = []
        start = context.sandbox.start
        context.sandbox.start = lambda environment: self.jobs.append(start(environment)) or self.jobs[-1]
        self.subject = suite.subjects[0]
        self.evaluator = suite.open(context)
        self.cases = self.evaluator.cases

    def ask(self, index, *replies):
        return self.evaluator.run(self.cases[index], self.subject, Says(*replies), USUAL_SAMPLE)


@contextmanager
def opened(root, repositories=None, *, context=None, **keys):
    with make_context(root, **(context or {})) as made:
        found = Opened(load_suite(root, repositories, **keys), made)
        with closing(found.evaluator):
            yield found


def cli(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(each) for each in arguments])
    return ended.value.code


def write_testbed(root, holes, *, top=None, **keys):
    """testbed's own layout and required keys."""
    entry = {
        "source": SOURCE,
        "language": "python",
        "runner": "pytest",
        "build_command": sys.executable,
        "build_args": ["-m", "compileall", "-q", "."],
        "holes_file": "shop.json",
        **OWN_PYTEST,
        **keys,
    }
    settings = {
        "context_window": 2000,
        "fim": {"enabled": True, "prefix": "<P>", "middle": "<M>", "suffix": "<S>"},
        "model": "acme/coder",
        "backend": "huggingface",
        "request_body": {"max_new_tokens": 20, "temperature": 0.2},
        "tls_skip_verify_insecure": False,
        "tokens_to_clear": ["<END>"],
        "repositories": [entry],
        **(top or {}),
    }
    write_files(root / "crates/testbed/repositories", SHOP)
    files = {"repositories.yaml": yaml.safe_dump(settings), "holes/shop.json": json.dumps(holes)}
    write_files(root / "crates/testbed", files)
