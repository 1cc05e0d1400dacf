import re
from html import unescape
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from markdown_it import MarkdownIt

from ci_eval.report import escape
from tests.support.reports import hostile_text

# What GitHub acts on in rendered text: a mention, a reference, an emoji, an address.
LIVE = re.compile(r"@[a-z0-9]|#\d|\bGH-\d|:[a-z0-9_+-]+:|://|www\.", re.IGNORECASE)
many = settings(max_examples=300)


def tags_and_text(markdown):
    html = MarkdownIt("gfm-like", {"linkify": False}).render(markdown).replace("<span>$</span>", "$")
    return re.findall(r"<(\w+|!)", html), unescape(re.sub(r"<[^>]*>", "", html))


@many
@given(hostile_text)
def test_text_renders_as_itself(text):
    tags, shown = tags_and_text(escape.markdown_text(text, 10_000))
    assert tags in (["p"], [])
    assert shown.replace("\u2060", "").strip() == escape.one_line(text, 10_000).replace("\u2060", "").strip()
    assert not LIVE.search(shown)


@many
@given(hostile_text)
def test_text_stays_in_its_cell(text):
    tags, shown = tags_and_text(f"| a | b |\n|-|-|\n| {escape.markdown_text(text)} | end |")
    assert tags == ["table", "thead", "tr", "th", "th", "tbody", "tr", "td", "td"]
    assert shown.split()[-1] == "end"


@many
@given(hostile_text)
def test_prose_yields_code_spans_and_nothing_else(text):
    markdown = escape.markdown_prose(text)
    assert set(tags_and_text(markdown)[0]) <= {"p", "code"}
    assert not LIVE.search(tags_and_text(re.sub("`[^`]*`", " ", markdown).strip())[1])


@many
@given(hostile_text)
def test_code_cannot_be_closed_from_inside(text):
    assert tags_and_text(f"{escape.markdown_code(text)} *end*")[0] == ["p", "code", "em"]
    assert tags_and_text(f"{escape.markdown_block(text)}\n*end*")[0] == ["pre", "code", "p", "em"]
    assert "`" * 40 not in escape.markdown_block(text) + escape.markdown_code(text)


@pytest.mark.parametrize("text", ["csv-to-json", "test_hash_key", "1.5 points, (a) b!", "src/a.py", "$0.12"])
def test_plain_names_are_left_readable(text):
    assert escape.markdown_text(text) == text


@many
@given(hostile_text)
def test_a_log_line_holds_no_command_or_control_code(text):
    safe = escape.log_text(text)
    assert "##[" not in safe
    assert not any(line.lstrip().startswith("::") for line in safe.splitlines())
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]", safe.encode().decode())


@many
@given(hostile_text, hostile_text)
def test_a_workflow_command_reads_back_whole(message, file):
    def decode(data):
        return re.sub("%(25|0A|3A|2C)", lambda match: chr(int(match[1], 16)), data)

    line = escape.workflow_command("error", message, file=file, line=3, title=None)
    match = re.fullmatch(r"::error file=([^:,\r\n]*),line=3::([^\r\n]*)", line)
    expected = [escape.printable(text).replace("##[", "## [") for text in (file, message)]
    assert [decode(part) for part in match.groups()] == expected


@many
@given(hostile_text)
def test_printable_text_survives_xml(text):
    element = ElementTree.Element("a")
    element.text = escape.printable(text)
    assert (ElementTree.fromstring(ElementTree.tostring(element, "utf-8")).text or "") == element.text
