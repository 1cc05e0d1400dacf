"""Scripts, judged by all that they did."""

import pytest

from ci_eval.errors import ConfigError
from tests.codegen.conftest import flaws_of, judged

FILES = {"files": {"a.log": "1\n", "keep/b.txt": "2\n"}}
# A reference, the right answers besides itself, and wrong ones besides those that are wrong for all.
EFFECTS = [
    ("chmod +x a.log", ["chmod 755 a.log"], ["chmod 777 a.log", "chmod -R +x ."]),
    ("chmod 0 keep/b.txt keep", [], ["chmod 0 keep"]),
    ("mkdir -p x/y", ["mkdir x x/y"], ["mkdir x", "mkdir x; touch x/y"]),
    ("rm -r keep", ["rm keep/*; rmdir keep"], ["rm keep/*", "rm -r keep; exit 3", "rm -r keep; touch ../a"]),
    ("ln -s a.log b", [], ["cp a.log b", "ln a.log b", "ln -s keep b"]),
    ("ln a.log b", [], ["cp a.log b"]),
    ("mkfifo b", [], ["touch b"]),
    ("touch a.log", ["touch -m a.log"], ["touch keep/b.txt"]),
    ("touch -d 2020-01-01 new", ["touch -t 202001010000 new"], ["touch new"]),
    ("cp a.log ~", ['cat a.log > "$HOME/a.log"'], ["cp a.log ."]),
    ("sed -i s/1/3/ a.log keep/*", ["echo 3 > a.log"], ["echo 4 > a.log"]),
    ("mkdir old && mv *.log old", ["mkdir old; cp a.log old; rm a.log"], ["mkdir old; cp a.log old"]),
    ("gzip a.log", ["gzip -9 -n < a.log > a.log.gz; rm a.log"], ["mv a.log a.log.gz", "echo 2 > a.log; gzip a.log"]),
    ("tar czf t.tgz keep", ["touch keep; tar c ./keep | gzip > t.tgz"], ["tar czf t.tgz a.log", "tar cf t.tgz keep"]),
    ("gzip -c a.log", ["gzip -cn a.log"], ["cat a.log"]),
    ("env | sort", [], ["env | sort -r"]),
    ("date +%s; pwd", ["sleep 1.1; date +%s; echo $PWD"], ["echo 1; pwd"]),
]
CASES = [
    *({"id": str(n), "input": FILES, "reference": reference} for n, (reference, *_) in enumerate(EFFECTS)),
    {"id": "count", "input": "b\na\nb\n", "expected": "2"},
    {"id": "args", "args": ["a b", 7], "expected": {"stdout": "7", "status": 3}},
    {"id": "move", "input": FILES, "expected": {"files": {"a.log": None, "old/a.log": 1}}},
    {"id": "forms", "input": FILES, "expected": {"files": {"a.log": {"mode": 600}, "b": {"link": "a.log"}, "c/": {}}}},
    {"id": "gone", "input": FILES, "expected": {"files": {"keep": None}}},
    {"id": "old", "input": FILES | {"setup": "touch -d 2020-01-01 a.log"}, "reference": "find . -mtime +9 -delete"},
    {"id": "tested", "input": FILES | {"args": ["old"]}, "test": '[ "$(cat old/a.log)" = 1 ]'},
    {"id": "function", "function": "f", "starter": "f() {\n", "test": 'f; [ "$(f)" = 1 ]'},
    {"id": "nothing", "input": FILES, "expected": {"stdout": "", "files": {}}},
]
FLAWED = {
    "calls `absent`": {"reference": "absent 2>/dev/null | wc -l"},
    "calls `lacking`": {"reference": "ls | xargs lacking; echo done"},
    "calls `unknown`": {"reference": "find . -exec unknown {} \\; | wc -l"},
    "calls `gone`": {"reference": "nice gone | wc -l"},
    "calls `lost`": {"reference": "/usr/bin/lost | wc -l"},
    "does nothing passes": {"reference": "find . -name '*.none' -delete"},
    "only fails with status 1": {"reference": "cat missing.txt"},
    "when it is run again": {"reference": "date +%N"},
    "`setup` fails": {"input": {"setup": "false"}, "reference": "echo 1"},
    "does nothing": {"expected": {"status": 0}},
    "an answer that does nothing": {"test": "[ -f a.log ]"},
}


@pytest.fixture(scope="module")
def bash(evaluator_of):
    flawed = [{"id": f"flawed-{n}", "input": FILES, **case} for n, case in enumerate(FLAWED.values())]
    return evaluator_of([*CASES, *flawed], language="bash")


@pytest.mark.parametrize("number", range(len(EFFECTS)), ids=[each[0] for each in EFFECTS])
def test_every_effect_of_a_reference_counts(bash, number):
    reference, right, wrong = EFFECTS[number]
    answers = [reference, *right, *wrong, "true", "exit 3"]
    assert [each for each in answers if judged(bash, str(number), each).score] == [reference, *right]


@pytest.mark.parametrize(
    ("case", "reply", "score"),
    [
        ("count", "sort -u | wc -l", 1),
        ("count", "Run `sort -u | wc -l` on it.", 1),
        ("count", "```bash\nsleep 600 &\nsort -u | wc -l\n```\nCall it so:\n```bash\n./count.sh < file\n```", 1),
        ("count", "```bash\nsort -u | wc -l\n```\nYou can verify it with:\n```bash\nsort -u\n```", 1),
        ("count", "wc -l", 0),
        ("args", 'echo "$2"; exit 3', 1),
        ("args", 'echo "$2"', 0),
        ("move", "mkdir -p old; mv a.log old/", 1),
        *(("move", f"mkdir -p old; mv a.log old/; {more}", 0) for more in ("cp old/a.log .", "rm -r keep", "mkdir b")),
        ("move", "mkdir -p old; mv a.log old/; chmod 777 keep/b.txt", 0),
        ("move", "mkdir -p old/a.log; rm a.log", 0),
        ("forms", "chmod 600 a.log; ln -s a.log b; mkdir c", 1),
        ("forms", "chmod 600 a.log; cp a.log b; mkdir c", 0),
        ("forms", "chmod 600 a.log; ln -s a.log b; touch c", 0),
        ("forms", "chmod 640 a.log; ln -s a.log b; mkdir c", 0),
        ("gone", "rm -r keep", 1),
        ("gone", "rm keep/*", 0),
        ("old", "rm a.log", 1),
        ("tested", 'mkdir "$1" && mv a.log "$1"', 1),
        ("tested", 'mkdir "$1" && cd "$1" && mv ../a.log .', 1),
        ("tested", 'set -e; mkdir "$1"; mv a.log "$1"; exit 0', 1),
        ("tested", 'mkdir "$1"; mv a.log "$1"; exit 1', 0),
        ("tested", "exit 0", 0),
        ("function", "echo 1", 1),
        ("function", "exit 0", 0),
        ("nothing", "true", 1),
        ("nothing", "chmod +x a.log", 0),
    ],
)
def test_a_script_is_judged_by_its_output_its_files_and_its_test(bash, case, reply, score):
    result = judged(bash, case, reply)
    assert (result.measured, result.score) == (True, score), result.reason


def test_cases_that_cannot_tell_right_from_wrong_are_listed(bash):
    flaws = flaws_of(bash)
    assert list(flaws) == [f"flawed-{n}" for n in range(len(FLAWED))]
    assert [(words, reason) for words, reason in zip(FLAWED, flaws.values(), strict=True) if words not in reason] == []


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"input": {"files": {"../a": ""}}, "expected": ""}, "no plain relative path"),
        ({"input": "", "expected": {"stdot": ""}}, "did you mean `stdout`"),
        ({"input": "", "expected": {}}, "says nothing"),
    ],
)
def test_a_case_of_the_wrong_shape_is_refused(suite_of, case, message):
    with pytest.raises(ConfigError, match=message):
        suite_of({"cases.json": [{"id": "a", **case}]}, language="bash")
