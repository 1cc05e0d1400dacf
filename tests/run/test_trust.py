"""Set-up gets no credential that the base does not grant, private sources stay private, and no secret is written."""

import base64
import json
import zlib
from contextlib import closing

import pytest

from ci_eval.errors import ConfigError
from ci_eval.run.outputs import write_outputs
from tests.sources.origins import FILES, Site, offer_git
from tests.support.repos import write_files
from tests.support.scenario import RIGHT

pytestmark = pytest.mark.slow

TOKENS = {
    name: f"of-{name}-token-0123456789abcdef"
    for name in ("npm", "npm-url", "maven", "maven-property", "cargo", "cargo-file", "uv", "pip", "go", "proxy")
}
HOST_FILES = {
    ".npmrc": f"registry=http://u:{TOKENS['npm-url']}@127.0.0.1:1/npm\n//127.0.0.1:1/:_authToken=${{NPM_TOKEN}}\n",
    ".m2/settings.xml": f"""<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
        <servers><server><id>own</id><password>{TOKENS["maven"]}</password></server></servers>
        <mirrors><mirror><id>own</id><url>http://127.0.0.1:1/maven</url></mirror></mirrors>
        <profiles><profile><properties><gpg.passphrase>{TOKENS["maven-property"]}</gpg.passphrase></properties></profile>
        </profiles></settings>""",
    ".cargo/config.toml": f'[registries.own]\nindex = "http://127.0.0.1:1/cargo"\ntoken = "{TOKENS["cargo-file"]}"\n',
}
HOST_VARIABLES = {
    "NPM_TOKEN": TOKENS["npm"],
    "CARGO_REGISTRIES_OWN_TOKEN": TOKENS["cargo"],
    "UV_INDEX_OWN_PASSWORD": TOKENS["uv"],
    "PIP_INDEX_URL": f"http://me:{TOKENS['pip']}@127.0.0.1:1/pip",
    "GOPROXY": f"http://127.0.0.1:1/go?key={TOKENS['go']},direct",
    "ALL_PROXY": f"me:{TOKENS['proxy']}@127.0.0.1:1",
}
SHOW = 'env; cat "$NPM_CONFIG_USERCONFIG" ~/.m2/settings.xml ~/.cargo/config.toml'
# With keys withheld, as on a fork's own run, which may then do without Docker.
STRANGER = {"untrusted": True, "keyless_advice": "Ask.", "sandbox": "process"}


@pytest.fixture
def host(scenario, tmp_path):
    write_files(tmp_path / "home", HOST_FILES)
    own = {name: scenario.environ[name] for name in ("PATH", "TEST_KEY")}
    scenario.environ = own | HOST_VARIABLES | {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    return scenario


def app(set_up, command=f"echo '{RIGHT}'"):
    hosted = dict.fromkeys(("model", "base_url", "api_key_env", "price"))
    return {"coder": hosted | {"provider": "command", "command": ["sh", "-c", command], "setup_commands": [set_up]}}


def seen_by_set_up(host, tmp_path, **request):
    report = host.edit(models=app(["sh", "-c", f"({SHOW}) > {tmp_path}/seen; exit 1"])).run(**request)
    seen = (tmp_path / "seen").read_text()
    assert all(f"127.0.0.1:1/{name}" in seen for name in ("npm", "maven", "cargo", "pip", "go"))
    return {name for name, token in TOKENS.items() if token in seen}, report.suites[0].cause


def all_written(host, report, tmp_path):
    write_outputs(report, tmp_path / "out")
    entries = (path for path in (host.repo.root / ".ci-eval-cache").glob("v*/*/*/*") if path.is_file())
    kept = [zlib.decompress(path.read_bytes().partition(b"\n")[2]) for path in entries]
    return b"".join([*kept, *(path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))]).decode()


def test_set_up_gets_addresses_and_no_credential_and_a_failure_says_how_to_grant_one(host, tmp_path):
    host.start(1).edit(sandbox={"credentials": ["npm"]})
    seen, cause = seen_by_set_up(host, tmp_path)
    assert (seen, "`sandbox.credentials`, as [cargo, go, maven, npm, pip, proxy, uv]" in cause) == (set(), True)


@pytest.mark.parametrize("owner", ["npm", "maven", "cargo", "uv", "pip", "go", "proxy"])
def test_the_base_grants_each_by_name(host, tmp_path, owner):
    host.start(1, sandbox={"credentials": [owner]})
    assert seen_by_set_up(host, tmp_path)[0] == {name for name in TOKENS if name.startswith(owner)}


def test_a_variable_grants_too_but_nothing_does_for_a_fork(host, tmp_path):
    host.start(1, sandbox={"credentials": ["uv"]}).environ["CI_EVAL_CREDENTIALS"] = "pip, go"
    assert seen_by_set_up(host, tmp_path)[0] == {"uv", "pip", "go"}
    assert seen_by_set_up(host, tmp_path, **STRANGER)[0] == set()
    with pytest.raises(ConfigError, match="did you mean `npm`"):
        host.run(environ=host.environ | {"CI_EVAL_CREDENTIALS": "nmp"})


def test_a_change_that_adds_the_config_cannot_grant_itself_any(host, tmp_path):
    host.base = host.repo.commit()
    host.edit("good", [{"id": "a", "input": 1, "expected": 1}], sandbox={"credentials": ["npm"]})
    assert seen_by_set_up(host, tmp_path)[0] == set()


@pytest.mark.parametrize("ending", ["fails in set-up", "fails on a case", "answers"])
def test_granted_tokens_that_are_printed_are_in_nothing_that_is_written(host, tmp_path, ending):
    host.start(1, sandbox={"credentials": ["npm", "maven", "cargo", "uv", "pip", "go", "proxy"]})
    shown = f"({SHOW}; printf %s $UV_INDEX_OWN_PASSWORD | base64) | grep -e token- -e ^b2Yt"
    models = {
        "fails in set-up": app(["sh", "-c", f"{shown}; exit 1"]),
        "fails on a case": app(["sh", "-c", f"{shown} > kept"], "cat kept >&2; exit 1"),
        "answers": app(["sh", "-c", f"{shown} > kept"], "cat kept"),
    }[ending]
    written = all_written(host, host.edit(models=models).run(), tmp_path)
    assert "***" in written
    assert [
        each for each in (*TOKENS.values(), base64.b64encode(TOKENS["uv"].encode()).decode()[:40]) if each in written
    ] == []


@pytest.fixture
def private(scenario, repo):
    """A suite on a repository that only the source token can read, and the site that serves it."""
    with closing(Site()) as site:
        source, _ = offer_git(repo, site, FILES)
        site.needs_login = True
        scenario.environ |= {"GITHUB_SERVER_URL": site.url, "CI_EVAL_SOURCE_TOKEN": "reader-of-all"}
        # It ends the run once the source has been read.
        entry = {"source": source, "runner": "pytest", "setup_commands": [["false", []]]}
        yield {"kind": "holes", "model": "coder", "repositories": [entry]}, site


def was_read(report):
    cause = next(suite.cause for suite in report.suites if suite.name == "private")
    assert ("set-up of widgets failed" in cause) != ("if acme/widgets is private" in cause), cause
    return "set-up" in cause


def test_a_fork_cannot_have_a_private_source_read_even_from_the_cache(scenario, private):
    suite, site = private
    scenario.start(1).edit(suites={"private": suite})
    assert not was_read(scenario.run(**STRANGER))
    assert {login for _, login in site.requests} == {None}
    assert was_read(scenario.run())
    assert not was_read(scenario.run(**STRANGER))
    site.needs_login = False
    assert was_read(scenario.run(**STRANGER))


def test_a_public_repository_reports_on_a_private_source_only_if_its_base_allows_that(scenario, private, tmp_path):
    def run_in(*, is_private):
        (tmp_path / "event.json").write_text(json.dumps({"repository": {"private": is_private}}))
        return scenario.run(environ=scenario.environ | {"GITHUB_EVENT_PATH": str(tmp_path / "event.json")})

    allow = [{"source": "acme/widgets"}]
    scenario.start(1).edit(suites={"private": private[0]}, allow=allow)
    assert was_read(run_in(is_private=True))
    assert not was_read(report := run_in(is_private=False))
    assert "`- {source: acme/widgets}` under `allow`" in report.suites[1].cause
    scenario.start(1, suites={"private": None}).edit(suites={"private": private[0]})
    assert was_read(run_in(is_private=False))
