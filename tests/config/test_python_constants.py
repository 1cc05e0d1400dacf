"""A constant is read as running the file would leave it, or is refused."""

import pytest

from ci_eval.config.constants import read_constant
from ci_eval.errors import ConfigError

LIST = 'RULES = ["a"]\n{}\nSYSTEM = "\\n".join(RULES)\n'
TEXT = 'SYSTEM = "a"\n{}\n'
TABLE = 'P = {{"sql": {{"system": "a"}}, "other": "b"}}\n{}\n'
CLASS = 'class P:\n    SYSTEM = "a"\n    RULES = ["a"]\n{}\n'


def really(source, name):
    exec(compile(source, "p.py", "exec"), names := {})
    first, *rest = name.split(".")
    value = names[first]
    for key in rest:
        value = value[key] if isinstance(value, dict) else getattr(value, key)
    return value


@pytest.mark.parametrize(
    ("form", "code", "name"),
    [
        *(
            (LIST, code, "SYSTEM")
            for code in (
                "def add(): RULES.append('b')\nadd()",
                "def add(rules): rules += ['b']\nadd(RULES)",
                "def rule(f): RULES.append(f.__name__)\n@rule\ndef b(): pass",
                "same = RULES\nsame.append('b')",
                "same = RULES\nsame += ['b']",
                "held = {'k': [RULES]}\nheld['k'][0].append('b')",
                "held = [RULES]\nfor each in held: each.clear()",
                "held = {'k': RULES}\nheld.get('k').clear()",
                "def add(rules=RULES): rules.append('b')\nadd()",
                "def given(): return RULES\ngiven().clear()",
                "class A:\n    def __init__(self): RULES.clear()\nA()",
                "class A:\n    RULES.clear()",
                "RULES.pop()",
                "del RULES[0]",
                "[RULES.append(each) for each in 'b']",
                "list.append(RULES, 'b')",
                "globals()['RULES'].append('b')",
                "RULES = [*RULES, 'b']",
            )
        ),
        *(
            (TEXT, code, "SYSTEM")
            for code in (
                "def set(): globals()['SYSTEM'] = 'b'\nset()",
                "def set():\n    global SYSTEM\n    SYSTEM = 'b'\nSYSTEM = 'a'\nset()",
                "class A:\n    global SYSTEM\n    SYSTEM = 'b'",
                "exec('SYSTEM = \"b\"')",
                "vars().update(SYSTEM='b')",
                "other = (SYSTEM := 'b')",
                "match 'b':\n    case SYSTEM: pass",
                "def dedent(text): return 'b'\nSYSTEM = dedent(SYSTEM)",
                "from string import capwords as dedent\nSYSTEM = dedent(SYSTEM)",
                "if True:\n    SYSTEM = 'b'",
            )
        ),
        (TABLE, "def tune(table): table['system'] = 'b'\ntune(P['sql'])", "P.sql.system"),
        (TABLE, "held = [P, *[]]\nfor each in held: each['other'] = 'a2'", "P.other"),
        (TABLE, "held = [P, (n := 1)]\nheld[0]['other'] = 'a2'", "P.other"),
        (TABLE, "P |= {'other': 'a2'}", "P.other"),
        (CLASS, "    @classmethod\n    def tune(cls): cls.SYSTEM = 'b'\nP.tune()", "P.SYSTEM"),
        (CLASS, "def tune(kind): setattr(kind, 'SYSTEM', 'b')\ntune(P)", "P.SYSTEM"),
        ("def tune(kind):\n    kind.SYSTEM = 'b'\n    return kind\n@tune\n" + CLASS, "", "P.SYSTEM"),
    ],
)
def test_one_that_other_code_alters_is_refused(form, code, name):
    source = form.format(code)
    assert really(source, name) != "a"
    with pytest.raises(ConfigError, match=r"p\.py:\d+: .* cannot be known without running"):
        read_constant(source, "p.py", name)


@pytest.mark.parametrize(
    "code",
    [
        "@dataclass(frozen=True)\nclass P:\n SYSTEM: str = 'a'\n"
        " def __post_init__(self): object.__setattr__(self, 'SYSTEM', 'b')",
        "class P(BaseModel):\n model_config = {'validate_default': True}\n SYSTEM: str = 'a'\n"
        " @field_validator('SYSTEM')\n def longer(cls, text): return 'b'",
        "class P:\n SYSTEM = 'a'\n def __init__(self): self.__dict__.update(SYSTEM='b')",
        "class P:\n SYSTEM = 'a'\n def __getattribute__(self, name): return 'b'",
    ],
)
def test_one_that_its_class_alters_in_each_instance_is_refused(code):
    source = f"from dataclasses import dataclass\nfrom pydantic import BaseModel, field_validator\n{code}\n"
    assert really(f"{source}made = P()", "made.SYSTEM") == "b"
    with pytest.raises(ConfigError, match="cannot be known without running"):
        read_constant(source, "p.py", "P.SYSTEM")


def test_a_star_import_may_bind_any_name():
    with pytest.raises(ConfigError, match=r"p\.py:2"):
        read_constant(TEXT.format("from overrides import *"), "p.py", "SYSTEM")


@pytest.mark.parametrize(
    ("form", "code", "name"),
    [
        (LIST, "def add(rule): RULES.append(rule)", "SYSTEM"),
        (
            LIST,
            "import logging\nlog = logging.getLogger(__name__)\nprint(len(RULES), 'a' in RULES, RULES[0])",
            "SYSTEM",
        ),
        (LIST + "RULES.append('too late')", "", "SYSTEM"),
        (TEXT, "def run(code):\n    exec(code, {})\n    return SYSTEM.format(**locals())\nrun('')", "SYSTEM"),
        (TEXT, "from textwrap import dedent\nSYSTEM = dedent('  b').strip()", "SYSTEM"),
        (TABLE, "def system(): return P['sql']['system'] + P['other']", "P.sql.system"),
        (TABLE, "def text(name): return P.get(name)", "P.other"),
        (CLASS, "    def ask(self): return self.SYSTEM + str(self.RULES[0])\nprint(P().ask())", "P.SYSTEM"),
        ("from dataclasses import dataclass\n@dataclass(frozen=True)\n" + CLASS, "", "P.SYSTEM"),
    ],
)
def test_one_that_other_code_only_reads_is_what_running_gives(form, code, name):
    assert read_constant(source := form.format(code), "p.py", name)[0] == really(source, name)
