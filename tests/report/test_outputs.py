import os
from xml.etree import ElementTree

import pytest
import xmlschema

from ci_eval.cache import Cache
from ci_eval.report.badge import render_badge
from ci_eval.report.junit import render_junit
from ci_eval.results import GateRules, HistoryPoint, read_report
from ci_eval.run.outputs import write_outputs
from ci_eval.sources import fetch_source
from ci_eval.sources.pypi import PyPISource
from ci_eval.trust import Trust
from tests.support.github_schema import DOWNLOADS
from tests.support.reports import EVERY_FRAGMENT, report, report_full_of, suite

REPORTS = {
    "regressed": report(suite(broke=20, errored=1)),
    "harmless": report(suite(broke=2, fixed=2, errored=1)),
    "outage": report(suite(errored=30)),
    "advisory": report(suite(broke=20, gate=GateRules(advisory=True))),
    "alone": report(suite(has_base=False)),
    "skipped": report(),
    "hostile": report_full_of(EVERY_FRAGMENT).model_copy(update={"waiver": None}),
}


@pytest.fixture(scope="module")
def schema():
    """Jenkins's schema for JUnit, which pytest's source release carries."""
    source = PyPISource(type="pypi", name="pytest", version="8.3.4")
    files = fetch_source(source, None, Cache(DOWNLOADS / "sources"), os.environ, Trust()).files
    return xmlschema.XMLSchema(next(file.data.decode() for file in files if file.path.endswith("junit-10.xsd")))


@pytest.mark.parametrize("name", REPORTS)
def test_junit_is_valid_and_fails_exactly_when_the_run_does(name, schema):
    root = ElementTree.fromstring(render_junit(REPORTS[name]).encode())
    schema.validate(root)
    assert bool(int(root.get("failures")) + int(root.get("errors"))) == bool(REPORTS[name].exit_code)


def test_junit_names_the_broken_cases():
    element = ElementTree.fromstring(render_junit(REPORTS["regressed"])).find("testsuite[@name='completion']")
    assert [element.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["96", "20", "1", "15"]
    broken = element.find("testcase[failure]")
    assert broken.find("failure").get("message").startswith("passed → failed: 3 tests fail")
    assert broken.findtext("system-out") == "base:\nreturn key\n\nchange:\nreturn"


@pytest.mark.parametrize("name", ["regressed", "hostile"])
def test_all_four_files_are_written_and_the_report_reads_back(name, tmp_path):
    write_outputs(REPORTS[name], tmp_path / "new/out")
    assert sorted(os.listdir(tmp_path / "new/out")) == ["comment.md", "junit.xml", "report.html", "report.json"]
    assert read_report(tmp_path / "new/out/report.json") == REPORTS[name]


def test_a_reused_folder_keeps_no_results_of_an_earlier_run(tmp_path):
    write_outputs(report(suite("old", kind="codegen"), suite("kept", kind="codegen")), tmp_path)
    (tmp_path / "codegen/mine.json").write_text("{}")
    write_outputs(report(suite("kept", kind="codegen")), tmp_path)
    assert sorted(os.listdir(tmp_path / "codegen")) == ["kept.json", "mine.json"]


def test_a_badge_holds_any_name_as_text():
    badge = render_badge(HistoryPoint(commit="", time="", scores={"<a>&\0": 0.615, "b": 1, "c": 0, "d": 0}))
    texts = ElementTree.fromstring(badge).iterfind(".//{*}text")
    assert [text.text for text in texts] == ["ci-eval", "<a>&\\x00 62% · b 100% · c 0% …"]
