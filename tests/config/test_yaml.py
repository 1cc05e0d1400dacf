import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.config.document import read_yaml
from ci_eval.config.schema import load_config
from ci_eval.config.section import Options, Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError

CONFIG = "version: 1\nbudget: {usd: 2.5}\nsuites:\n  é:\n    kind: holes\n"


def load(tmp_path, text):
    (tmp_path / "ci-eval.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(Tree.of_folder(tmp_path))


@pytest.mark.parametrize("text", ["001507", "no", "on", "2024-01-02", "1:30", "0x1F", "1_000", ".inf", "1e999", "+7"])
def test_what_only_yaml_would_convert_stays_text(text):
    assert read_yaml(f"a: {text}".encode(), "f").value == {"a": text}


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("aé: #'\"\n"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab1", max_size=3), inner, max_size=3),
)


@given(json_values)
def test_json_reads_as_itself(value):
    assert read_yaml(json.dumps(value).encode(), "f").value == value


@given(st.text("a: -[]{},&*!|>'\"#\n\t?<%\x07", max_size=30))
def test_any_text_gives_a_value_or_an_error_that_names_the_file(text):
    try:
        json.dumps(read_yaml(text.encode(), "f.yml").value)
    except ConfigError as error:
        assert str(error).startswith("f.yml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    config = load(tmp_path, CONFIG.replace("\n", ending).encode(encoding))
    assert (config.options.budget.usd, config.suites["é"].node.line) == (2.5, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG + "budgit: {}\n", r"ci-eval.yml:6: budgit: unknown key; did you mean `budget`"),
        (CONFIG + "gate:\n  margins: 1\n", r":7: gate.margins: unknown key; did you mean `margin`"),
        (CONFIG + "allow:\n  - {base-url: x}\n", r":7: allow\[0\].base-url: unknown key; did you mean `base_url`"),
        (CONFIG + "gate: {zzz: 1}\n", r"use one of margin, confidence"),
        (CONFIG + "budget: {}\n", r":6: `budget` is also on line 2"),
        (CONFIG.replace("2.5", "five"), r":2: budget.usd: is 'five', but should be a valid number"),
        (CONFIG.replace("2.5", "true"), r":2: budget.usd: is True"),
        (CONFIG.replace("2.5", "-1"), r"greater than or equal to 0"),
        (CONFIG.replace("2.5", ""), r":2: budget.usd: is empty"),
        (CONFIG + "sandbox: {memory: lots}\n", r"give one such as 512m"),
        (CONFIG.replace("    kind", "\tkind"), r":5: .*spaces, not tabs"),
        (CONFIG.replace("version: 1", "version: 2"), r":1: version: is 2.*upgrade ci-eval"),
        (CONFIG.replace("version: 1", "version:\xa01"), "line 1 has a no-break space"),
        (CONFIG.replace("version: 1", "version: '1'"), ":1: version: is '1', but should be 1; remove the quotes"),
        (CONFIG.replace("2.5", '"2.5"'), "should be a valid number; remove the quotes"),
        (f"```yaml\n{CONFIG}```\n", ":1: .*remove the code fence"),
        (CONFIG + "---\nsuites: {}\n", r":7: a second YAML document"),
        (CONFIG + "gate: !!python/object:os.system {}\n", r":6: the tag"),
        (CONFIG + "gate: &a {x: *a}\n", r":6: `\*a` refers to no finished anchor"),
        (CONFIG.encode("latin-1"), r":4: this is not UTF-8"),
        ("", r"`suites` is missing"),
        ("- a\n", r"should be a mapping"),
    ],
)
def test_an_error_gives_the_line_and_the_fix(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, text)


def test_numbers_keep_their_spelling_where_text_is_wanted():
    class Package(Options):
        versions: tuple[str, ...]

    assert Section.from_yaml(b"versions: [1.10, 7]", "f").parse(Package).versions == ("1.10", "7")


def test_anchors_merge_and_own_keys_win():
    value = read_yaml(b"a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "f").value
    assert value["b"] == {"x": 1, "y": 3}


def test_a_suites_gate_overrides_only_the_keys_that_it_sets(tmp_path):
    root = load(tmp_path, CONFIG + "gate: {margin: 0.1, rule: strict}\n").options.gate
    rules = root.rules(Section.from_yaml(b"margin: 0.02", "f").parse(type(root)))
    assert (rules.margin, rules.rule) == (0.02, "strict")
