"""junit.xml, for the test views of CI systems. It fails exactly when the run does."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ci_eval.report.escape import clip, one_line, printable
from ci_eval.report.summary import case_scores, headline
from ci_eval.results import CaseReport, Outcome, Report, SuiteReport, Verdict

_MAX_OUTPUT = 4000
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: Report) -> str:
    root = Element("testsuites", name="ci-eval", time=f"{report.spend.seconds:.3f}")
    run = SubElement(root, "testsuite", name="ci-eval")
    verdict = SubElement(run, "testcase", classname="ci-eval", name="verdict")
    if report.exit_code:
        _mark(verdict, "error" if report.verdict is Verdict.UNMEASURED else "failure", headline(report))
    elif report.verdict is Verdict.SKIPPED:
        _mark(verdict, "skipped", headline(report))
    for suite in report.suites:
        element = SubElement(root, "testsuite", name=one_line(suite.name))
        properties = SubElement(element, "properties")
        for name in ("kind", "verdict", "base", "head", "delta"):
            if (value := getattr(suite, name)) is not None:
                SubElement(properties, "property", name=name, value=one_line(str(value)))
        element.extend(_case(suite, case, blocks=bool(report.exit_code) and suite.blocks) for case in suite.cases)
    for element in (*root, root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTS.items():
            if element is not root or tag != "skipped":  # the schema has no such count on the root
                element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(suite: SuiteReport, case: CaseReport, *, blocks: bool) -> Element:
    """A wrong answer is a failure only where it helps to block the run: most suites never score 100%."""
    element = Element("testcase", classname=one_line(suite.name), name=one_line(case.id))
    element.set("time", f"{case.head.cost.seconds if case.head else 0:.3f}")
    reason = next((result.reason for result in (case.head, case.base) if result and result.reason), "")
    message = f"{case_scores(case)}: {reason}" if reason else case_scores(case)
    is_failing = case.head is not None and case.head.outcome is Outcome.FAILED
    if blocks and case.errored:
        _mark(element, "error", message)
    elif blocks and (case.broke or (is_failing and case.base is None)):
        _mark(element, "failure", message)
    elif is_failing or case.errored or case.skipped or case.head is None:
        _mark(element, "skipped", message)
    outputs = [
        f"{side}:\n{clip(result.output, _MAX_OUTPUT)}"
        for side, result in (("base", case.base), ("change", case.head))
        if result and result.output
    ]
    if len(element) and outputs:
        SubElement(element, "system-out").text = printable("\n\n".join(outputs))
    return element


def _mark(element: Element, tag: str, message: str) -> None:
    SubElement(element, tag, message=one_line(message))
