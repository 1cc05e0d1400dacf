import pytest

from ci_eval.report.html import render_html
from ci_eval.results import CaseReport
from tests.support import reports
from tests.support.browser import open_browser

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report from a file, and fails the test on any error or any other request."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(120_000)
    page, path, mishaps = context.new_page(), tmp_path / "report.html", []
    page.on("pageerror", lambda error: mishaps.append(error))
    page.on("console", lambda message: mishaps.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or mishaps.append(request.url))

    def show(report):
        path.write_text(render_html(report), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert not mishaps


def ids(page):
    return page.locator(".case .id").all_text_contents()


def test_it_opens_on_the_verdict_and_the_broken_cases(show):
    suites = reports.suite(broke=14, fixed=2, groups=("cachetools", "toolz")), reports.optimizer_suite()
    page = show(reports.report(*suites, history=reports.history(0.7, 0.75, 0.8)))
    assert "completion regressed" in page.inner_text("h1")
    assert page.locator("tr.suite .interval").first.get_attribute("class") == "interval down"
    assert page.locator("tr.group").count() == 2
    assert set(page.locator(".case .pill").all_text_contents()) == {"broke"}
    assert page.locator("#curves svg").first.get_attribute("aria-label").endswith("base 77.2%, change 72.4%")
    assert page.locator("#history circle").count() == 3

    page.select_option("#suite", "completion")
    assert len(ids(page)) == 14
    page.get_by_text("Fixed").first.click()
    assert ids(page) == ["toolz:src/keys.py:89:8", "cachetools:src/keys.py:90:8"]
    page.fill("#search", "TOOLZ keys")
    assert ids(page) == ["toolz:src/keys.py:89:8"]
    page.fill("#search", "nowhere")
    assert page.inner_text("#count") == "No case matches."


def test_outputs_stand_side_by_side_with_their_differences_marked(show):
    base, head = "gone\na = 1\nreturn a + b\nend", "a = 1\nreturn a - b\nend\nnew"
    case = CaseReport(
        id="one",
        base=reports.result(1, base),
        head=reports.result(0, head, log="assert 3 == -1", details={"expected": "b + a"}),
    )
    page = show(reports.report(reports.suite(cases=[case])))
    page.click(".case summary")
    page.wait_for_selector(".diff")
    cells = page.locator(".diff td").all_text_contents()
    assert list(zip(cells[::2], cells[1::2], strict=True)) == [
        ("gone", ""),
        ("a = 1", "a = 1"),
        ("return a + b", "return a - b"),
        ("end", "end"),
        ("", "new"),
    ]
    assert page.locator(".diff mark").all_text_contents() == ["+", "-"]
    assert page.locator(".case pre").all_text_contents() == ["b + a", "assert 3 == -1"]


def test_the_keyboard_reaches_everything(show):
    page = show(reports.report(reports.suite(broke=14, fixed=1)))
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.get_attribute("html", "data-theme") == "dark"
    for key in ("j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text(".case[open] .id") == ids(page)[1]
    page.keyboard.press("/")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowRight")
    assert page.locator(".case .pill").all_text_contents() == ["fixed"]
    page.keyboard.press("/")
    page.keyboard.type("jk")
    assert page.input_value("#search") == "jk"


def test_it_follows_the_systems_colours_until_told_otherwise(show):
    page = show(reports.report(reports.suite(has_base=False), base=None))

    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()


def test_ten_thousand_cases_are_searchable_with_one_page_in_the_document(show):
    case = reports.suite(same=1, wrong=0).cases[0]
    suite = reports.report(reports.suite()).suites[0]
    cases = [case.model_copy(update={"id": f"case-{n}"}) for n in range(10_000)]
    page = show(reports.report().model_copy(update={"suites": [suite.model_copy(update={"cases": cases})]}))
    assert page.inner_text("#count") == "Showing 100 of 10,000"
    assert page.locator("*").count() < 1000
    page.click("#more")
    assert len(ids(page)) == 200
    page.fill("#search", "case-9999")
    assert ids(page) == ["case-9999"]


def test_hostile_text_stays_text(show):
    text = reports.EVERY_FRAGMENT + '"><script>document.title = "run"</script><!--<script>'
    report = reports.report_full_of(text)
    curves = [5, [5], [{"mutation_score": "x"}, {"mutation_score": 7}]]
    odd = [CaseReport(id="odd", head=reports.result(1, details={"curve": curve})) for curve in curves]
    page = show(report.model_copy(update={"suites": (*report.suites, reports.suite(cases=odd))}))
    page.click(".case summary")
    assert "<img src=x onerror=alert(1)>" in page.inner_text(".diff")
    assert page.title() == "ci-eval: regressed"
    assert (page.locator("img, a").count(), page.locator("script").count()) == (0, 2)


def test_an_agents_transcripts_stand_side_by_side_as_text(show):
    def trial(score, *tools):
        steps = [{"said": "<b>Next</b>", "seen": "ok", "tools": [tool], "cost": {"usd": 0.02}} for tool in tools]
        details = {"instruction": "Fix <i>add</i>.", "steps": steps}
        return reports.result(score).model_copy(update={"details": details})

    case = CaseReport(id="add", base=trial(1, "bash ls", "bash sed"), head=trial(0, "bash <script>"))
    page = show(reports.report(reports.suite().model_copy(update={"cases": (case,)})))
    page.click(".case > summary")
    page.wait_for_selector(".transcript")
    rows = [row.locator(".tool").all_text_contents() for row in page.locator(".transcript tbody tr").all()]
    assert rows == [["bash ls", "bash <script>"], ["bash sed"]]
    assert all(text in page.inner_text(".case") for text in ("Fix <i>add</i>.", "<b>Next</b>", "Step 2 · $0.02"))
