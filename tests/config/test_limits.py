"""Each input is read in a child whose memory and CPU time are capped, so that a missing limit fails the test."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

CHILD = """
import pathlib, resource, sys
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.config.prompts import PromptTemplate

resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
folder = pathlib.Path(sys.argv[1])
for path in sorted(folder.iterdir()):
    try:
        if path.suffix == ".yml":
            Section.from_yaml(path.read_bytes(), path.name)
        else:
            PromptTemplate.load(Tree.of_folder(folder), path.name).render({})
        print(path.name, "was accepted")
    except ConfigError as error:
        print(path.name, "ran out of memory" if isinstance(error.__cause__, MemoryError) else "was refused")
"""

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))
DOUBLING = "{%% set n = namespace(s='ab') %%}{%% for _ in range(99) %%}{%% set n.s = %s %%}{%% endfor %%}"
INPUTS = {
    "aliases.yml": BOMB,
    "long-aliases.yml": f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 10**4}]",
    "nesting.yml": "[" * 100_000,
    "alias-nesting.yml": "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)),
    "loop.j2": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "output.j2": "{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}",
    "buffered.j2": "{% set s %}{% for a in range(99999) %}{{ 'x' * 9999999 }}{% endfor %}{% endset %}",
    "repeat.j2": "{{ 'x' * 10**10 }}",
    "power.j2": "{{ 9 ** (9 ** 9) }}",
    "plus.j2": DOUBLING % "n.s + n.s",
    "tilde.j2": DOUBLING % "n.s ~ n.s",
    "replace.j2": DOUBLING % "n.s.replace('a', n.s)",
    "join.j2": DOUBLING % "[n.s, n.s] | join",
    "format.j2": DOUBLING % "'{0}{0}'.format(n.s)",
    "padding.j2": "{{ 'x'.ljust(10**10) }}",
    "centre.j2": "{{ 'x' | center(10000000000) }}",
    "width.j2": "{{ '%9999999999s' % 'x' }}",
    "brackets.j2": "{{ " + "(" * 5000 + ")" * 5000 + " }}",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_runaway_input_is_refused_within_small_limits(tmp_path):
    for name, text in INPUTS.items():
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, "-c", CHILD, tmp_path], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{name} was refused" for name in sorted(INPUTS)], done.stderr
