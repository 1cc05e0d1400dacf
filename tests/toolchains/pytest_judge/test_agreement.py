"""The shortcuts agree with the whole suite, on projects drawn at random from awkward pieces.

Set CI_EVAL_TEST_PROJECTS to try more of them.
"""

import os
import random
import re

import pytest

from tests.toolchains.pytest_judge.awkward import PIECES
from tests.toolchains.pytest_judge.kit import make_project, opened

pytestmark = pytest.mark.slow(minutes=1)

# So many projects together hold every piece once.
ROUND = 4
SLIPS = (
    (r"\b\d+\b", "0"),
    (r"return .*", "return None"),
    (r"(?m)(?<=^    )[a-zA-Z].*[^:\n]$", "pass"),
    (r"\(\)", "(1)"),
    (r" = ", " == "),
    (r"(?m)$", "  # note"),
    (r"(?m)(?<=:)$", " pass"),
)
CROWD = """
from lib import crowd
@pytest.fixture(autouse=True)
def counted():
    crowd.count()
    return {modules}
"""


def draw_project(seed, is_crowded):
    """In a crowded one, every test changes shared state."""
    names = random.Random(seed // ROUND).sample(sorted(PIECES), len(PIECES))[seed % ROUND :: ROUND]
    draw = random.Random(seed)
    files = {"lib/__init__.py": "", "tests/test_plain.py": "def test_nothing(): pass\n"}
    tests = {"tests/test_one.py": [], "tests/test_two.py": []}
    fixtures = "import pytest\n"
    for name in names:
        piece = PIECES[name]

        def spelt(text, name=name):
            return re.sub(r"(?<=def test_)", f"{name}_", re.sub(r"\bM\b", name, text)).replace("NAME", name)

        files[f"lib/{name}.py"] = piece.source.replace("NAME", name)
        imports = [f"from lib import {name}"] if name != "late" else []
        tests[draw.choice(sorted(tests))].append([*imports, *map(spelt, piece.tests)])
        fixtures += "\n".join([*imports, spelt(piece.fixtures), ""])
    if is_crowded:
        files["lib/crowd.py"] = "CALLS = []\ndef count():\n    CALLS.append(1)\n"
        fixtures += CROWD.format(modules=", ".join(name for name in names if name != "late"))
        for lists in tests.values():
            lists.append([f"def test_{number}(): pass" for number in range(60)])
    for path, lists in tests.items():
        turns = [each for each in lists for _ in each]
        draw.shuffle(turns)
        files[path] = "\n".join(["import pytest", *(each.pop(0) for each in turns), ""])
    files["tests/conftest.py"] = fixtures
    # Collecting doctests imports every module, which "late" must not be.
    arguments = ("--doctest-modules", "lib", "tests") if "late" not in names and draw.random() < 0.3 else ()
    return names, make_project(files, runner_extra_args=arguments), draw


def slip(text, draw):
    places = [(match, new) for pattern, new in draw.sample(SLIPS, len(SLIPS)) for match in re.finditer(pattern, text)]
    match, new = draw.choice([each for each in places if each[1] == places[0][1]])
    return (text[: match.start()] + new + text[match.end() :]).encode()


SEEDS = range(int(os.environ.get("CI_EVAL_TEST_PROJECTS", ROUND)))


# A crowd makes all later tests run, whatever the pieces are, so one project of each round has one.
@pytest.mark.parametrize(
    ("seed", "is_crowded"), [*((seed, False) for seed in SEEDS), *((seed, True) for seed in SEEDS[ROUND - 1 :: ROUND])]
)
def test_both_paths_agree(seed, is_crowded, tmp_path):
    names, project, draw = draw_project(seed, is_crowded)
    with opened(tmp_path, project) as evaluator:
        assert (evaluator.reference.failing, evaluator.reference.flaky, evaluator.reference.notes) == ((), (), ())
        routes = set()
        for name in names:
            path = f"lib/{name}.py"
            answers = [evaluator.edited(path, old.replace("NAME", name), new) for old, new in PIECES[name].answers]
            for contents in (*answers, slip(project.contents[path].decode(), draw)):
                quick, whole = evaluator.quick(path, contents), evaluator.whole(path, contents)
                story = f"{quick.route}: {quick.reason}\nwhole: {whole.reason}\n{contents.decode()}"
                assert (quick.passed, quick.tests_passed) == (whole.passed, whole.tests_passed), story
                assert quick.failed_tests == whole.failed_tests, story
                assert evaluator.quick(path, contents, fail_fast=True).passed == whole.passed, story
                assert set(evaluator.seek_failure(path, contents).failed_tests) <= set(whole.failed_tests), story
                routes.add(quick.route)
        assert routes & {"warm fork", "new import"}
