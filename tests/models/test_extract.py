import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.models.base import Finish, Reply
from ci_eval.models.replies.extract import explain_finish, looks_like_refusal, program_in
from ci_eval.models.replies.fences import CodeBlock, code_blocks
from ci_eval.models.replies.marks import Setting, answer_text

CODE = "import json\n\ndef execute(input):\n    return {'result': json.dumps([])}\n"
JS = "function execute(input) {\n  return {result: '[]'};\n}\n"
WITH_FENCE = 'def execute(input):\n    """Use:\n    ```\n    execute({})\n    ```\n    """\n    return 1\n'
STRIPS_FENCE = "def execute(input):\n    return input.replace('```', '')\n"
WRAPPINGS = [
    "{}",
    "```python\n{}```",
    "```\n{}```\n",
    "``` Python title='a.py'\n{}```",
    "```text\n{}```",
    "```javascript\n{}```",
    "~~~py\n{}~~~",
    "````python\n{}````",
    "Here it is: ```python\n{}```",
    "Sure!\n\n```python\n{}",
    "Here's my thought process:\n\n1. Read it.\n\n```python\n{}```",
    "```\n{}",
    "{}```\nThat parses the file.",
    "{}```",
    "Here is the function:\n\n{}\nThis returns a list, as you asked.\n- it's short",
    "<think>\n```python\ndef execute(): pass\n```\n</think>\n```python\n{}```",
    "Maybe:\n```python\ndef execute(): pass\n```\n</think>\n\n{}",
    "```bash\npip install x\n```\n```python\n{}```\nOutput:\n```json\n[]\n```",
    "```python\n{}```\nUse it so:\n```python\nfrom solution import execute\nprint(execute(1))\n```",
    "```python\ndef execute(): pass\n```\nThat was wrong. Better:\n```python\n{}```",
    "```python\n{}```\nOr:\n```python\ndef execute(input):\n    return (",
    "{}```\nIt prints:\n```\n[]\n```",
]


def extract_code(reply, language="python", defines=None):
    return program_in(answer_text(reply, Setting(language)), language, defines)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_code_is_found_however_it_is_wrapped(wrapping, line_end):
    assert extract_code(wrapping.format(CODE).replace("\n", line_end), defines="execute") == CODE


@pytest.mark.parametrize("code", [WITH_FENCE, STRIPS_FENCE, "def execute(input):\n    return '</think>'\n"])
@pytest.mark.parametrize("wrapping", ["{}", "Here:\n```python\n{}```\nDone."])
def test_marks_inside_the_code_are_code(code, wrapping):
    assert extract_code(wrapping.format(code), defines="execute") == code


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("1. Write:\n   ```python\n   def f():\n       pass\n   ```", "def f():\n    pass\n"),
        ("```python\ndef f(): return 1```", "def f(): return 1\n"),
        ("```python x = 1```", "x = 1\n"),
        ("```py\nimport a\n```\n```py\ndef f(): ...\n```\n```py\nf()\n```", "import a\n\ndef f(): ...\n"),
        ("def f():\n    return 1\nx = (", "def f():\n    return 1\nx = (\n"),
        ("I cannot help with that.", ""),
        ("<think>def f(): pass", ""),
        ("```json\n{}\n```", ""),
    ],
)
def test_other_shapes(reply, code):
    assert extract_code(reply) == code


def test_helpers_in_other_blocks_are_kept():
    reply = "```py\ndef helper(): ...\n```\n```py\ndef execute(x): ...\n```\n```py\nout = execute(1)\n```"
    assert extract_code(reply, defines="execute") == "def helper(): ...\n\ndef execute(x): ...\n"


@pytest.mark.parametrize(
    "wrapping", ["{}", "```js\n{}```\n```js\nexecute(1)\n```", "Here you go:\n{}\nIt returns a list."]
)
def test_javascript(wrapping):
    assert extract_code(wrapping.format(JS), "javascript", "execute") == JS


def test_a_block_keeps_its_own_indentation():
    assert code_blocks("```py\n    return 1\n```\n```\nx") == [
        CodeBlock("py", "    return 1", True),
        CodeBlock("", "x", False),
    ]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(text=CODE), ""),
        (Reply(text=" "), "the reply is empty"),
        (Reply(text="def", finish=Finish.TRUNCATED), "the reply was truncated at the limit on tokens"),
        (Reply(text="I’m sorry, but I can’t help with that."), "the model refused"),
        (Reply(text="", finish=Finish.CRASHED, detail="status 1"), "the program that answers crashed: status 1"),
    ],
)
def test_truncation_and_refusal_are_named(reply, reason):
    assert explain_finish(reply) == reason


def test_a_caveat_before_code_is_no_refusal():
    assert not looks_like_refusal(f"I can't test this, but:\n```python\n{CODE}```")


@given(st.text().map(lambda text: f"def execute(input):\n    return {text!a}\n"), st.sampled_from(WRAPPINGS))
def test_any_program_survives_any_wrapping(code, wrapping):
    assert extract_code(wrapping.format(code), defines="execute") == code


PIECES = [
    "```",
    "~~~",
    "python",
    "\n",
    "\r",
    " ",
    "def f(",
    ")",
    ":",
    '"""',
    "<think>",
    "</think>",
    "\0",
    "\ud800",
    "A b.",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join), st.sampled_from(["python", "java"]))
def test_nothing_is_invented_from_any_reply(reply, language):
    assert all(line.strip() in reply for line in extract_code(reply, language, "f").split("\n"))
