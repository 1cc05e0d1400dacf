"""A wrong version of the language, and packages that are missing or cannot be installed."""

from __future__ import annotations

import json
import re

from ci_eval.toolchains.advice.rules import Advise, Rule, Sign, config_list, folder_with
from ci_eval.toolchains.declared import file_text, read_json, table

# A class file's version is this much above that of its JDK.
_CLASS_FILE_OFFSET = 44
_IN_GIT = re.compile(r"(git(hub|lab)?|bitbucket)[:+@]|https://github\.com/|\w[\w.-]*/[\w.-]+(#|$)")
_LISTS_PACKAGES = re.compile(r".*requirements.*\.(txt|in)|pyproject\.toml|Pipfile")


def _version(title: str, image: str, offset: int = 0) -> Advise:
    def advise(sign: Sign) -> str:
        version = str(int(sign.name) - offset) if offset else sign.name
        is_gradle = title == "JDK" and "pom.xml" not in sign.project.contents
        return f"it needs {title} {version}; give `image: {('gradle:jdk{}' if is_gradle else image).format(version)}`"

    return advise


def _tidy(sign: Sign) -> str:
    step = "vendor" if "vendor" in sign.name else "tidy"
    stale = "vendor/" if step == "vendor" else "go.sum or go.mod"
    return f"its {stale} is stale; run `go mod {step}` and commit that, or give `setup_commands: [[go, [mod, {step}]]]`"


def _from_git(sign: Sign) -> str:
    manifest = read_json(sign.project.contents.get("package.json", b""))
    keys = [
        f"{part}[{name}]" if "." in name else f"{part}.{name}"
        for part in ("dependencies", "devDependencies", "optionalDependencies", "overrides")
        for name, version in table(manifest, part).items()
        if _IN_GIT.match(str(version))
    ]
    cause = "npm cannot fetch a package from its git host; allow that host, or set HTTPS_PROXY"
    if not keys:
        return cause
    install = "[npm, [install, --no-package-lock, --legacy-peer-deps, --ignore-scripts]]"
    line = f"`setup_commands: [[npm, [pkg, delete, {json.dumps(keys)[1:]}], {install}]`"
    return f"{cause}. If the tests do without those packages, give {line}"


def _module(sign: Sign) -> str:
    name = sign.name
    files = sign.project.contents
    if f"{name}/__init__.py" in files or f"{name}.py" in files:  # an index may have a stranger's package of that name
        return f"a part of the project's own `{name}` is missing; if it is generated, do that in `setup_commands`"
    folder = folder_with(sign.project, f"{name}/__init__.py")
    if folder and not re.search(r"(^|/)(src|lib|tests?|_?vendor)(/|$)", folder):
        return f"`{name}` is the project's own, in another folder; give `workdir: {folder}`"
    # A module's name is seldom safe to install: the package of that name may be anybody's.
    spelt = name.replace("_", "[-_.]")
    provider = rf"""(?im)(?:^|["'])((?:python-|django-|py)?{spelt}(?:[-_]\w+)?)(?= *[\[<>=~;"'\n])"""
    lists = (f"{file_text(files, path)}\n" for path in files if _LISTS_PACKAGES.fullmatch(path))
    if declared := min((each for text in lists for each in re.findall(provider, text)), key=len, default=None):
        return _package(sign, declared)
    return f"`{name}` is not installed; look up the package that provides it, and give `packages: [ITS NAME]`"


def _package(sign: Sign, requirement: str = "") -> str:
    line = config_list("packages", [*sign.project.options.packages, requirement or sign.name])
    return f"`{sign.name}` is not installed; give {line}"


VERSIONS = (
    Rule(
        r"requires a different Python: \S+ not in '[^']*?>=\s*(3\.\d+)|does not satisfy Python>=(3\.\d+)",
        _version("Python", "python:{}-bookworm"),
    ),
    Rule(
        r'engine "node" is incompatible with this module\. Expected version "\D*(\d+)'
        r"|requires at least Node\.js v(\d+)",
        _version("Node.js", "node:{}-bookworm"),
    ),
    Rule(r"requires go >= (1\.\d+)|module requires Go (1\.\d+)", _version("Go", "golang:{}-bookworm")),
    Rule(
        r"release version (1[1-9]|[2-9]\d) not supported|invalid (?:target|source) release: (\d\d)"
        r"|Cannot find a Java installation.*languageVersion=(\d+)",
        _version("JDK", "maven:3-eclipse-temurin-{}"),
    ),
    Rule(
        r"Detected Maven Version:? \S+ is not in the allowed range \[?(\d+\.\d+(?:\.\d+)?)",
        _version("Maven", "maven:{}"),
    ),
    Rule(
        r"Detected JDK [Vv]ersion:? .* is not in the allowed range \[?([1-9]\d)\b",
        _version("JDK", "maven:3-eclipse-temurin-{}"),
    ),
    Rule(
        r"more recent version of the Java Runtime \(class file version (\d\d)|class file has wrong version (\d\d)",
        _version("JDK", "maven:3-eclipse-temurin-{}", _CLASS_FILE_OFFSET),
    ),
    Rule(
        r"Unsupported class file major version|Source option \d is no longer supported|lombok\S* .*cannot access class"
        r"|does not have member field 'com\.sun\.tools\.javac",
        "its build tools are older than this JDK; name an earlier one in a file `.java-version`, or in `image`",
    ),
)
INSTALLING = (
    Rule(
        r"(inconsistent vendoring)|missing go\.sum entry|updates to go\.(?:mod|sum) needed|no required module prov",
        _tidy,
    ),
    Rule(
        r"verifying (\S+?)(?:/go\.mod)?: checksum mismatch",
        "{name} is not what its go.sum records; if you trust it, remove its lines from go.sum, and run `go mod tidy`",
    ),
    Rule(r"failed to decode file `([^`]+)`", "{name} is not UTF-8 text; save the file as UTF-8"),
    Rule(r"JavaScript heap out of memory|OutOfMemoryError", "it ran out of memory; give `sandbox: {memory: 8g}`"),
)
_OWN_COMMANDS = "give `setup_commands` that install the rest"
# git's own error names a missing ssh or key, which npm needs only because HTTPS failed first.
GIT_HOSTS = (Rule(r"npm (?:error|ERR!) (?:command git .*ls-remote|.*https://codeload\.github\.com)", _from_git),)
DOWNLOADS = (
    Rule(
        r"Could not resolve host: ([\w.-]+)|(?:ENOTFOUND|EAI_AGAIN) ([\w.-]+)|UnknownHostException: ([\w.-]+)"
        r"|\blookup ([\w.-]+)(?: on |: )|Failed to resolve '([\w.-]+)'|Unknown host ([\w.-]+)",
        "set-up cannot reach {name}; allow that host, or set HTTPS_PROXY or `sandbox.setup_network`",
    ),
    Rule(
        r"No matching distribution found for (\S+)|No matching version found for (\S+?)\.?\s"
        r"|404 +(?:The requested resource )?'(@?[^@\s]+)\S*' (?:is not in|could not be found)"
        r"|Could not find artifact (\S+)",
        f"its index does not have {{name}}; correct that requirement, or {_OWN_COMMANDS}",
    ),
    Rule(r"ResolutionImpossible", f"its requirements contradict one another; correct them, or {_OWN_COMMANDS}"),
)
IMPORTS = (
    Rule(r"No module named '(\w+)", _module),
    Rule(
        r"@prisma/client did not initialize|Cannot find module '\.prisma/client",
        "its Prisma client is not generated; give `setup_commands: [[npm, [ci]], [npx, [prisma, generate]]]`",
    ),
    Rule(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)", _package),
    Rule(r"fixture '(\w+)' not found", "add the pytest plugin that provides the fixture `{name}` to `packages`"),
    Rule(
        r"unrecognized arguments: (\S+)|Unknown config option: (\w+)|'(\w+)' not found in `markers`",
        "add the pytest plugin that knows `{name}` to `packages`",
    ),
    Rule(r"async def functions are not natively supported", "give `packages: [pytest-asyncio]`"),
    Rule(
        r"Cannot find module|Failed to resolve (?:entry|import)|ERR_MODULE_NOT_FOUND",
        "the tests need a file that is built; give `build_command` and `build_args`, such as `npm` and `[run, build]`",
    ),
)
