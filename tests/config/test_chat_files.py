"""Files of Prompty, GitHub Models and Dotprompt: what is sent, and that no edit to a request goes unmeasured."""

import re

import pytest

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.models import read_model
from ci_eval.suites.prompt_files import load_prompt
from ci_eval.suites.subjects import PromptedSubject
from tests.support.repos import write_files

FILES = {
    "p.prompty": """\
---
description: Ours
model:
  api: chat
  configuration: {type: azure_openai, azure_deployment: small, azure_endpoint: "${env:URL}"}
  parameters: {max_tokens: 50, temperature: 0.5}
inputs:
  tone: {type: string, default: brief}
sample: {name: SECRET, tone: SECRET}
---
system:
Be {{tone}}.{% for each in history %}{{each}}{% endfor %}

# user:
1 < 2

assistant:
Yes
user:
{{name}}
""",
    "p.prompt.yml": """\
description: Ours
model: openai/small
modelParameters: {maxTokens: 50, temperature: 0.5}
messages:
  - {role: system, content: Be brief.}
  - {role: user, content: 1 < 2}
  - {role: assistant, content: "Yes"}
  - {role: user, content: "{{name}}"}
testData: [{name: SECRET, expected: SECRET}]
evaluators: [{name: a, string: {contains: SECRET}}]
""",
    "in/p.prompt": """\
---
description: Ours
model: openai/small
config: {maxOutputTokens: 50, temperature: 0.5}
input:
  schema: {name: string, "more?": string}
  default: {tone: brief, sum: 1 < 2}
---
{{role "system"}}{{> tone}}{{more}}{{role "user"}}{{sum}}{{role "model"}}Yes{{role "user"}}{{name}}
""",
}
PARTIAL = {"_tone.prompt": 'Be {{#ifEquals tone "brief"}}brief{{else}}long{{/ifEquals}}.'}


def subject_of(folder, name, text, files=PARTIAL, **entry):
    write_files(folder, {name: text} | files)
    tree = Tree.of_folder(folder)
    model = read_model("m", Section.from_value({"provider": "openai", "model": "small"} | entry, "c"), tree)
    template = load_prompt(Section.from_value({"prompt": name}, "c").at("prompt"), tree, None, ["name"])
    return PromptedSubject(model=model, prompts={"prompt": template}).with_settings_of_files()


def request_of(subject):
    return subject.model.request(subject.render({"name": "a & {{b}}"}))


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
@pytest.mark.parametrize("name", FILES)
def test_the_messages_and_parameters_are_sent_and_nothing_else(tmp_path, name, saved):
    subject = subject_of(tmp_path, name, saved(FILES[name]), params={"temperature": 1, "seed": 3})
    turns = [("system", "Be brief."), ("user", "1 < 2"), ("assistant", "Yes"), ("user", "a & {{b}}")]
    messages = [{"role": role, "content": text} for role, text in turns]
    limits = {"max_completion_tokens": 50, "temperature": 0.5, "seed": 3}
    assert request_of(subject) == {"model": "small", **limits, "messages": messages}
    assert not subject.prompts["prompt"].warning


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("SECRET", "other", "same"),
        ("Ours", "Theirs", "same"),
        ("brief", "terse", "measured"),
        ("0.5", "0.7", "measured"),
        ("temperature: 0.5", "temperature: 0.5, logit_bias: {1: 2}", "`logit_bias`"),
        ("small", "large", "`model`.*name the same one"),
        ("description:", "tools: [search]\ndescription:", "`tools`"),
    ],
)
def test_an_edit_is_measured_refused_or_known_to_be_harmless(tmp_path, name, old, new, outcome):
    base, head = (subject_of(tmp_path, name, text) for text in (FILES[name], FILES[name].replace(old, new)))
    is_same = [part.fingerprint for part in base.parts] == [part.fingerprint for part in head.parts]
    assert is_same == (outcome == "same")
    if outcome in ("same", "measured"):
        assert (request_of(head.on_cases_of(base)) == request_of(base)) == is_same
        return
    assert "is not sent" in head.prompts["prompt"].warning
    assert re.search(outcome, head.on_cases_of(base).unmeasurable)


def test_a_setting_that_is_not_sent_cannot_be_removed_unmeasured_but_the_model_can_follow(tmp_path):
    name, text = "p.prompt.yml", FILES["p.prompt.yml"]
    base = subject_of(tmp_path, name, text + "tools: [a]")
    assert "`tools`" in subject_of(tmp_path, name, text).on_cases_of(base).unmeasurable
    head = subject_of(tmp_path, name, text.replace("small", "large") + "tools: [a]", model="large")
    assert (request_of(head)["model"], head.on_cases_of(base).unmeasurable) == ("large", "")


def test_an_edit_that_cannot_be_sent_leaves_its_suite_unmeasured(scenario):
    text = "messages:\n  - {role: user, content: '{{name}}'}\n"
    scenario.start(files={"p.prompt.yml": text}, suites={"csv": {"prompt": "p.prompt.yml"}})
    report, calls = scenario.edit(files={"p.prompt.yml": text + "tools: [a]"}).calls_during()
    assert (report.verdict, "`tools`" in report.suites[0].cause, calls) == ("unmeasured", True, [])


def test_a_partial_a_named_file_and_a_schema_count(tmp_path):
    def fingerprint(name, text, files):
        return subject_of(tmp_path, name, text, files).parts[0].fingerprint

    assert len({fingerprint("in/p.prompt", FILES["in/p.prompt"], {"_tone.prompt": each}) for each in "ab"}) == 2
    with_tools = FILES["p.prompty"].replace("max_tokens: 50", 'tools: "${file:t.json}"')
    assert len({fingerprint("p.prompty", with_tools, {"t.json": each}) for each in "12"}) == 2
    text = FILES["p.prompt.yml"] + """responseFormat: json_schema\njsonSchema: '{"name": "n", "schema": {}}'"""
    sent = request_of(subject_of(tmp_path, "p.prompt.yml", text))["response_format"]
    assert sent == {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}}
    assert "`response_format`" in subject_of(tmp_path, "p.prompt.yml", text, provider="anthropic").parts[0].warning


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.prompty", "---\nsample: {q: x}\n---\nuser:\n{{q}}", r"p.prompty:5: 'q' is undefined"),
        ("p.prompty", "---\nname: a\nuser:\nhi", "does not end"),
        ("p.prompty", "---\ntemplate: {format: mustache}\n---\nhi", "p.prompty:2.*only a Jinja template"),
        ("p.prompty", "user:\nhi\nassistant:\nSo", "end with the user's"),
        ("p.prompty", "user:\nhi\nfunction:\n1\nuser:\nso", "a `function` message"),
        ("p.prompt.yml", "messages: [{role: user, content: '{{q}}'}]\ntestData: [{q: x}]", "needs `q`"),
        ("p.prompt.yml", "messages:\n- role: user\n  content: [a]", "p.prompt.yml:2.*both as text"),
        ("p.prompt.yml", "name: a", "must be a list"),
        ("p.prompt", "---\ninput: {schema: {q: string}}\n---\n{{q}}", "needs `q`"),
        ("p.prompt", '{{role "user"}}{{q}}', "p.prompt: .*q"),
        ("p.prompt", "{{> (lookup . 'a')}}", "name is computed"),
        ("p.prompt", "{{> absent}}", "absent"),
        ("p.prompt", "---\n---\n{{media url=name}}", "text alone"),
    ],
)
def test_what_cannot_be_sent_as_its_tool_would_is_an_error(tmp_path, name, text, message):
    with pytest.raises(ConfigError, match=message):
        request_of(subject_of(tmp_path, name, text))


def test_a_prompt_file_in_jinja_is_still_jinja(tmp_path):
    assert subject_of(tmp_path, "p.prompt", "{{ name | upper }}\n").render({"name": "a"}).text == "A"


def test_a_run_sends_each_sides_roles_and_parameters(scenario):
    text = FILES["p.prompt.yml"]
    scenario.start(2, files={"p.prompt.yml": text}, suites={"csv": {"prompt": "p.prompt.yml"}})
    _, calls = scenario.edit(files={"p.prompt.yml": text.replace("0.5", "0.7")}).calls_during()
    assert {(len(call.body["messages"]), call.body["temperature"]) for call in calls} == {(4, 0.5), (4, 0.7)}
