"""Known programs, wrapped in every way that models and servers wrap them, as each suite reads them."""

import ast
import itertools
import json
import random
from types import SimpleNamespace

import pytest

from ci_eval.models.replies.syntax import parses
from ci_eval.suites.codegen.program import find_program
from ci_eval.suites.holes.answers import cut_answer
from ci_eval.suites.holes.text import HoleSpan, Text
from ci_eval.testgen.jvm.syntax import JavaSyntax
from ci_eval.testgen.python.replies import split_reply

pytestmark = pytest.mark.slow

# Each has a place for the reasoning, and then one for the answer.
REASONING = [
    "{1}",
    "{0}</think>{1}",
    "{0}\n</think>\n\n{1}",
    "<think>{0}</think> {1}",
    "<think>\n{0}\n</think>\n<answer>\n{1}\n</answer>",
    "<thinking>{0}</thinking>\n{1}",
    "<seed:think>{0}</seed:think>{1}",
    "{0}</mm:think>{1}",
    "[THINK]{0}[/THINK]{1}",
    "◁think▷{0}◁/think▷{1}",
    "<|channel|>analysis<|message|>{0}<|end|><|start|>assistant<|channel|>final<|message|>{1}",
    "analysis{0}assistantfinal{1}",
    "<|channel>thought\n{0}\n<channel|>{1}",
    "<|START_THINKING|>{0}<|END_THINKING|><|START_RESPONSE|>{1}<|END_RESPONSE|>",
    "<|begin_of_thought|>{0}<|end_of_thought|>\n\n<|begin_of_solution|>\n{1}\n<|end_of_solution|>",
    "{0}<|close|>think<|sep|><|open|>response<|sep|>{1}<|close|>response<|sep|>",
    "{0}\n[BEGIN FINAL RESPONSE]\n{1}\n[END FINAL RESPONSE]",
    "Here is my thought process:\n{0}\nHere is my response:\n{1}",
    "<|im_start|>assistant\n<think>{0}</think>\n{1}",
]
THOUGHTS = [
    "Add them.",
    "Let's see, it's the user's \"sum\".",
    "A draft:\n```python\ndef execute(x):\n    return 'draft'\n```\nNo, that's wrong.",
    'def execute(x):\n    """A draft.\nI should not write `</think>` here.',
]
FENCES = [
    "{}",
    "```LANG\n{}\n```",
    "Here is the code ```LANG\n{}\n``` and that is all.",
    "Use `execute`, as it's asked: ```LANG\n{}```Hope it helps!",
    "Sure. ```\n{}\n```\nWrap it in ``` to share it.",
    "{}\n```\nThat does it.",
    "<solution>\n{}\n</solution>",
    "Here you go:\n<answer>```LANG\n{}\n```</answer>",
]
TOKENS = ["<|endoftext|>", "<end_of_turn>", "<|im_end|>", "</s>", "<|eot_id|>", "<｜end▁of▁sentence｜>", " <EOT>"]
TOKENS += ["<|return|>", "<eos>", "<file_sep>", "<turn|>", "<seed:eos>", "[e~[", "<|user|>", "<|END_OF_TURN_TOKEN|>"]
ENDS = ["", *TOKENS, *(f"{token}utils.py\ndef execute(x):\n    return 'later'\n" for token in TOKENS)]
PYTHON = [
    "def execute(x):\n    return x + 1",
    "def execute(x):\n    return x.split('</think>')[-1].replace(\"<|endoftext|>\", '')",
    "def execute(x):\n    # drops <think>a</think> and </think>, and stops at <|im_end|>\n    return x  # or </s>",
    'def execute(x):\n    return f"""<think>\n</think>\n{x}<end_of_turn>\n<answer>\n"""',
    "def execute(x):\n    return x.strip('```')",
    "def execute(x):\n    return (x +",  # wrong, and has to stay so
]
JAVASCRIPT = [
    "function execute(x) {\n  return x + 1;\n}",
    "function execute(x) {\n  return x.replace(/<think>.*<\\/think>|```/g, '</s>');\n}",
    "function execute(x) {\n  return `a\n</think>\n${x}<|im_end|>\n`;\n}",
]


def wrappings(code, language, count=400):
    """Each wrapping of each kind, in seeded company."""
    chance, kinds = random.Random(code), (REASONING, THOUGHTS, FENCES, ENDS)
    columns = [itertools.cycle(chance.choices(kind, k=count - len(kind)) + kind) for kind in kinds]
    for reasoning, thought, fence, end in itertools.islice(zip(*columns, strict=False), count):
        if not (code.rstrip().endswith("</s>") and "{}\n" not in fence):  # a mark after a comment is in the comment
            yield reasoning.format(thought, fence.replace("LANG", language).format(code + "\n" * ("#" in code))) + end


def program(reply, starter="", language="python", **how):
    return find_program(reply, SimpleNamespace(suffix=None, function="execute", starter=starter), language, **how)


@pytest.mark.parametrize(
    ("code", "language"), [*((c, "python") for c in PYTHON), *((c, "javascript") for c in JAVASCRIPT)]
)
def test_a_program_comes_out_as_it_went_in(code, language):
    for reply in wrappings(code, language):
        assert program(reply, language=language) == code + "\n", reply


@pytest.mark.parametrize("code", PYTHON[:5])
def test_a_body_finishes_its_starter(code):
    starter, _, body = code.partition("\n")
    for reply in wrappings(body, "python"):
        assert ast.dump(ast.parse(program(reply, starter))) == ast.dump(ast.parse(code)), reply


@pytest.mark.parametrize(
    ("path", "source", "line"),
    [
        ("a.py", "def f(a, b):\n    return 0\n", "return a + b"),
        ("a.py", "def f(a, b):\n    return 0\n", "return a.split('</think>', '<|endoftext|>')"),
        ("a.rs", "fn f<EOT>(a: u8) {\n    g();\n}\n", "let b: Vec<EOT> = h(a);"),
        ("a.tsx", "function f(a) {\n    g();\n}\n", "return <s>{a}</s>;"),
    ],
)
def test_a_line_fills_its_hole(path, source, line):
    cut = HoleSpan.at(Text(path, source.encode()), 1, 4)
    for reply in wrappings(line, "python"):
        if not ("<s>" in line and reply.count("</s>") > 1):  # markup, for all that a reader can tell
            assert cut_answer(reply, cut, "line", "chat").rstrip() == line, reply


def test_a_long_docstring_may_speak_of_marks_among_quotes():
    code = 'def execute(x):\n    """Drops </think>\n' + '    `a`, "b" <|im_end|>\n' * 9 + '    """\n    return x\n'
    assert program(f"<solution>\n{code}</solution><|im_end|>") == code


@pytest.mark.parametrize(
    "line", ["<Reasoning>{a}</Reasoning>", "<code>{a}</code>", "<Response a={b[INST]}>c</Response>"]
)
def test_an_element_that_is_named_like_a_mark_is_code(line):
    cut = HoleSpan.at(Text("a.tsx", b"const x = (\n  <p />\n);\n"), 1, 2)
    assert cut_answer(f"Use it.</think>{line}<|im_end|>", cut, "line", "chat") == line


def test_a_hole_inside_a_string_keeps_its_marks():
    cut = HoleSpan.at(Text("a.py", b'END = "x"\n'), 0, 7)
    assert cut_answer('</think>"<end_of_turn>', cut, "line", "continuation") == '</think>"'


def test_tests_are_split_from_the_answer_alone():
    module = SimpleNamespace(name="m", source="def execute(x): ...", framework="")
    for reply in wrappings("def test_one():\n    assert execute(1) == 2", "python", 100):
        assert [test.code for test in split_reply(reply, module)] == ["def test_one():\n    assert execute(1) == 2"]
    reply = "```java\n@Test void draft() {}\n```</think>@Test void last() {}<|im_end|>"
    assert [test.name for test in JavaSyntax().split(reply, module)] == ["last"]


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps({"explanation": "It adds one, " * 9, "code": PYTHON[0]}),
        "<tool_call>\n" + json.dumps({"name": "write", "arguments": {"text": PYTHON[0]}}) + "\n</tool_call>",
        f"<tool_call><function=write><parameter=content>\n{PYTHON[0]}\n</parameter></function></tool_call>",
        f"[PYTHON]\n{PYTHON[0]}\n[/PYTHON]",
        f"So: ```python {PYTHON[0]}\n```",
    ],
)
def test_other_wrappers(reply):
    assert program(reply) == PYTHON[0] + "\n"


NEXT = 'def other(y):\n    """Its own\n    story."""\n    z = [y,\n         y]\n    return z\n\nprint(other(1))\n'


@pytest.mark.parametrize("starter", ["", "def execute(x):\n"])
def test_wherever_the_limit_cuts_what_follows_the_function_runs(starter):
    whole = "def execute(x):\n    return twice(x) + ONE\n\nONE = 1\n\ndef twice(x):\n    return 2 * x\n\n"
    for end in range(len(NEXT)):
        names = {}
        exec(program(whole.removeprefix(starter) + NEXT[:end], starter, truncated=True), names)
        assert names["execute"](3) == 7


@pytest.mark.parametrize(
    ("reply", "starter", "language"),
    [
        ("    return x\n\ndef execute(x):\n    return 'again'", "def execute(x):\n", "python"),
        ("    return x\n\nassert execute(1) == 5\n", "def execute(x):\n", "python"),
        ("def execute(x):\n    return x\n\ndef again(a,", "", "python"),
        ("  return x;\n}\n\nfunction again(a) {\n  if (", "function execute(x) {\n", "javascript"),
        ("function execute(x) {\n  return x;\n}\n\nfunction again(a) {\n  if (", "", "javascript"),
    ],
)
def test_what_a_base_model_writes_on_with_is_left_out(reply, starter, language):
    code = program(reply, starter, language)
    assert parses(code, language) and "return x" in code
    assert "again" not in code and "assert" not in code


@pytest.mark.parametrize(
    "reply",
    [
        "def execute(x):\n    return half(x)\n\ndef half(x):\n    return (x /",
        "def execute(x):\n    return x\n\ndef other(x)\n    y = 1\n    return y\n",
        "```python\ndef execute(x):\n    return x\n\ndef other(\n```",
        "def execute(x):\n    y = x\n    return (y +",
    ],
)
def test_broken_code_is_not_fixed(reply):
    assert not parses(program(reply, truncated=True))


@pytest.mark.parametrize("reply", [f"<think>{PYTHON[0]}", f"{PYTHON[0]}\n</think>", f"<|endoftext|>{PYTHON[0]}"])
def test_what_is_not_in_the_answer_is_not_judged(reply):
    assert program(reply) == ""
