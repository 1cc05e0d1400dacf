"""What the image lacks: a header, a library, a program, or data such as time zones. The names are Debian's."""

from __future__ import annotations

import re

from ci_eval.toolchains.advice.rules import Rule, Sign, config_list

# By a pattern for the name of a header, a library, its entry in pkg-config or its script, without "lib".
_LIBRARIES = {
    r"pq|pg_config|postgres": "libpq-dev",
    r"mysql|mariadb|my_config": "default-libmysqlclient-dev pkg-config",
    r"python(\.h|3)|pyconfig": "python3-dev",
    r"curl": "libcurl4-openssl-dev libssl-dev",
    r"openssl|ssl\b|crypto\b": "libssl-dev pkg-config",
    r"ffi\b": "libffi-dev",
    r"xml2?\b|xslt|exslt": "libxml2-dev libxslt1-dev",
    r"xmlsec": "libxmlsec1-dev pkg-config",
    r"lber|ldap|sasl": "libldap2-dev libsasl2-dev",
    r"krb5|gssapi": "libkrb5-dev",
    r"sqlite": "libsqlite3-dev",
    r"sql\.h|odbc": "unixodbc-dev",
    r"jpeg": "libjpeg-dev",
    r"png": "libpng-dev",
    r"z(lib)?\b": "zlib1g-dev",
    r"yaml": "libyaml-dev",
    r"cairo|pixman": "libcairo2-dev pkg-config",
    r"pango|gobject": "libpango1.0-dev",
    r"g(lib|thread)\b": "libglib2.0-dev",
    r"gl\b": "libgl1",
    r"gdal|cpl_": "libgdal-dev",
    r"geos": "libgeos-dev",
    r"spatialite|mod_spatialite": "libsqlite3-mod-spatialite",
    r"magic\b": "libmagic-dev",
    r"vips": "libvips-dev",
    r"graphviz|cgraph": "libgraphviz-dev",
    r"rdkafka": "librdkafka-dev",
    r"memcached": "libmemcached-dev",
    r"sodium": "libsodium-dev",
    r"zmq": "libzmq3-dev",
    r"zbar": "libzbar-dev",
    r"pcap": "libpcap-dev",
    r"gmp": "libgmp-dev",
    r"gomp": "libgomp1",
    r"icu|unicode/": "libicu-dev pkg-config",
    r"freetype|ft2build": "libfreetype-dev",
    r"sndfile": "libsndfile1-dev",
    r"portaudio": "portaudio19-dev",
    r"std(io|lib|int)\.h|limits\.h": "build-essential",
}
_PROGRAMS = {
    r"(\w+-linux-gnu-)?(g?cc|[gc]\+\+|make|ld)": "build-essential",
    r"msgfmt|xgettext|msgmerge": "gettext",
    r"psql|pg_dump|pg_restore|createdb": "postgresql-client",
    r"mysql|mysqldump": "default-mysql-client",
    r"redis-cli": "redis-tools",
    r"dot": "graphviz",
    r"ffprobe": "ffmpeg",
    r"convert|magick": "imagemagick",
    r"pdftotext|pdftoppm|pdfinfo": "poppler-utils",
    r"tesseract": "tesseract-ocr",
    r"protoc": "protobuf-compiler",
    r"gpg": "gnupg",
    r"ssh|ssh-keygen": "openssh-client",
    r"ps|pgrep": "procps",
    r"java": "default-jre-headless",
    r"node|npm|npx": "npm",
    r"rustc": "cargo",
    r"python": "python-is-python3",
    r"git|curl|wget|cmake|pkg-config|ffmpeg|jq|zip|unzip|openssl|pandoc|sqlite3|rsync|cargo|bash|less|swig": "",
}


def _add(sign: Sign, cause: str, packages: str) -> str | None:
    given = sign.project.options.system_packages
    if set(packages.split()) <= set(given):
        return None
    return f"{cause}; give {config_list('system_packages', [*given, *packages.split()])}"


def _library(sign: Sign, name: str = "") -> str | None:
    name = name or sign.name
    cause, bare = f"the image lacks `{name}`", name.lower().removeprefix("lib")
    if packages := next((each for pattern, each in _LIBRARIES.items() if re.match(pattern, bare)), None):
        return _add(sign, cause, packages)
    return f"{cause}; find its package with `apt-file search {name}`, and give that as `system_packages: [NAME]`"


def _program(sign: Sign) -> str | None:
    name = sign.name.rpartition("/")[2]
    if name.endswith(("_config", "-config")) and name != "pkg-config":
        return _library(sign, name)
    cause = f"the image has no `{name}`"
    if (
        package := next((each for pattern, each in _PROGRAMS.items() if re.fullmatch(pattern, name)), None)
    ) is not None:
        return _add(sign, cause, package or name)
    if name in ("docker", "docker-compose", "podman"):
        return "jobs have no Docker; name the servers that it would start, as in `services: [postgresql]`"
    if "/" in sign.name or "No such file or directory: '" in sign.nearby:  # more likely a file of data
        return None
    return f"{cause}; add the package that provides it to `system_packages` or `packages`, or give an `image` with it"


LIBRARIES = (
    Rule(r"fatal error: '?([\w./+-]+\.h(?:pp)?)'?:? (?:No such file|file not found)", _library),
    Rule(r"\b(lib[\w.+-]+?\.so)[\d.]*: cannot open shared object|cannot find -l([\w.+-]+)", _library),
    Rule(r"Package '?([\w.+-]+)'?(?:, required by '.*',| was)? not found|No package '([\w.+-]+)' found", _library),
    Rule(r"\b(pg_config) executable not found|Could not run (curl-config)|pkg-config --exists (mysqlclient)", _library),
    Rule(r"failed to find (libmagic)|Could not find the (GDAL|GEOS) library|\b(libpq) library not found", _library),
    Rule(r"cannot load library '(?:lib)?([\w.+-]+)'|no library called \"([\w.+-]+)\" was found", _library),
    Rule(r"Unable to load the (SpatiaLite) library|make sure the (libxml2) and libxslt development", _library),
    Rule(
        r"requires cgo to work|C compiler \"\w+\" not found|linker `cc` not found|gyp ERR! stack .*not found: make",
        lambda sign: _add(sign, "the image has no C compiler", "build-essential"),
    ),
    Rule(
        r"ZoneInfoNotFoundError|No time zone found with key|unknown time zone [A-Z]|Incorrect timezone setting",
        lambda sign: _add(sign, "the image has no time-zone database", "tzdata"),
    ),
    Rule(r"unsupported locale setting", lambda sign: _add(sign, "the image lacks a locale", "locales-all")),
)
PROGRAMS = (
    Rule(
        r"cannot run ([\w./+-]+):|(?<![\w./+-])([\w./+-]+): command not found|sh: (?:\d+: )?([\w./+-]+): not found",
        _program,
    ),
    Rule(r"exec: \"([\w./+-]+)\": executable file not found|spawn(?:Sync)? ([\w./+-]+) ENOENT", _program),
    Rule(
        r"[Cc]ommand '([\w./+-]+)' failed: No such file|Cannot run program \"([\w./+-]+)\"|Can't find (msgfmt)",
        _program,
    ),
    Rule(r"No such file or directory: '([\w+-]+)'", _program),
)
