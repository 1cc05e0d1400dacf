import pytest

from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from tests.support.repos import write_files


def load(root, text, **others):
    write_files(root, {"prompts/main.j2": text.encode(), **others})
    return PromptTemplate.load(Tree.of_folder(root), "prompts/main.j2")


def test_values_are_inserted_as_they_are(tmp_path):
    template = load(tmp_path, "{{ code ~ '!' }} {{ schema | tojson }} {{ names | join(', ') | indent(2) }}\n")
    values = {"code": "a < b {{ x }}", "schema": {"z": "<é>", "a": 1}, "names": ["x", "y"]}
    assert template.render(values) == 'a < b {{ x }}! {"z": "<é>", "a": 1} x, y'
    assert template.variables == set(values)


def test_an_edit_to_an_included_template_changes_the_fingerprint(tmp_path):
    text = "{% include 'part.j2' %}{% include 'shared/top.j2' %}"
    first = load(tmp_path, text, **{"prompts/part.j2": "one ", "shared/top.j2": "{{ x }}"})
    assert first.render({"x": 2}) == "one 2"
    assert load(tmp_path, text, **{"shared/top.j2": "edited"}).fingerprint != first.fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n{{ prefx }}", r"prompts/main.j2:2: 'prefx' is undefined; the variables here are: prefix"),
        ("a\n\n{% if %}", r"main.j2:3: not a valid template"),
        ("{{ prefix | nope }}", r"main.j2:1: not a valid template: No filter"),
        ("{% include 'gone.j2' %}", r"there is no template `gone.j2`"),
        ("{% include prefix %}", r"name is computed"),
        ("{% include '../../outside' %}", r"leaves the repository"),
        ("{{ prefix.__class__.__mro__ }}", r"unsafe"),
        ("{% include 'main.j2' %}", r"recursion"),
    ],
)
def test_a_bad_template_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, text).render({"prefix": ""})
