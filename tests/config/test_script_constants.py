"""A constant of JavaScript or TypeScript is read as Node.js would leave it, or is refused."""

import json
import subprocess

import pytest

from ci_eval.config.constants import read_constant
from ci_eval.errors import ConfigError
from tests.support.needs import need_program

LIST = 'const RULES = ["a"];\n{};\nconst S = RULES.join("\\n");'
OBJECT = 'const P = {{sql: {{system: "a"}}, other: "b"}};\n{};\nconst S = P.sql.system;'
READ = [
    r"""const S = 'it\'s \x41\u0042\u{1F600}\ud83d\ude00\q\0' + "\"b\"\t" + 1 + 2;""",
    "const A = 'é', N = 3;\nconst S = `\n  ${A} ${ /* c */ N} \\${no} \\` \\\n{question}\\n`.trim();",
    "const A = 'x'; const S = String.raw`a\\n${A}\\d` + ('\ufeff b \x1c'.trimStart());",
    "let S = ['a', `b`, /* c */ 1,].join() + ['c', 'd'].join(''); function f() { return S.length + S; }",
    "const a = 'x'; const P = Object.freeze({a, 'b c': ['y'], f: () => 1}); const S = P.a + P['b c'][0];",
    "class P { static A = 'a'; B = 'b'; static f() {} } const S = P.A;",
    LIST.format("function show(i) { return RULES[i] + RULES.length + RULES.join(); }"),
    OBJECT.format("module.exports = { P }"),
]
ALTERED = [
    *map(LIST.format, ("RULES.push('b')", "RULES[0] = 'b'", "RULES.length = 0", "const R = RULES; R.pop()")),
    *map(LIST.format, ("(r => r.pop())(RULES)", "[RULES[0]] = ['b']", "RULES['po' + 'p']()", "eval('RULES.pop()')")),
    *map(
        LIST.format,
        ("Array.prototype.join = () => 'b'", "((_, r) => r.pop())`${RULES}`", "[].__proto__.join = () => ''"),
    ),
    *map(OBJECT.format, ("P.sql.system += 'b'", "Object.assign(P.sql, {system: 'b'})", "delete P.sql.system")),
    *map(OBJECT.format, ("const {sql} = P; sql.system = 'b'", "for (const k in P) P[k].system = 'b'")),
    *map(
        OBJECT.format, ("module.exports = { P }; module.exports.P.sql.system = 'b'", "({x: P.sql.system} = {x: 'b'})")
    ),
    "let S = 'a'; if (1) S = 'b';",
    "let S = 'a'; function f() { S += 'b'; } f();",
    "let S = 'a'; ({S} = {S: 'b'});",
    "let S = 'a'; for (S of ['b']);",
    "var S = 'a'; { var S = 'b'; }",
    "var S = 'a'; { var {S} = {S: 'b'}; }",
    "const P = {a: 'a', f() { this.a = 'b'; }}; P.f(); const S = P.a;",
    "const P = {a: 'a', ...{a: 'b'}}; const S = P.a;",
    "const P = {a: 'a', ['a']: 'b'}; const S = P.a;",
    "const P = {a: 'a', get a() { return 'b'; }}; const S = P.a;",
    "class P { static A = 'a'; static { P.A = 'b'; } } const S = P.A;",
    "const String = {raw: () => 'b'}; const S = String.raw`a`;",
    "const dedent = () => 'b'; const S = dedent`a`;",
    "const S = ['a', , 'c'].join();",
    "const S = '\\142';",
    "const [S] = 'bc';",
]


def test_what_is_read_is_what_node_gives_and_what_is_refused_is_not_as_written():
    script = (
        "console.log(JSON.stringify(JSON.parse(process.argv[1]).map(s => vm.runInNewContext(s + ';S', {module: {}}))))"
    )
    given = json.loads(subprocess.check_output([need_program("node"), "-e", script, json.dumps(READ + ALTERED)]))
    assert [read_constant(source, "p.js", "S")[0] for source in READ] == given[: len(READ)]
    assert "a" not in given[len(READ) :]


@pytest.mark.parametrize("source", ALTERED)
def test_a_constant_that_cannot_be_followed_is_refused(source):
    with pytest.raises(ConfigError, match=r"p\.js:\d+: `S` cannot be known|p\.js has no `S`"):
        read_constant(source, "p.js", "S")


@pytest.mark.parametrize(
    ("file", "source", "name", "line"),
    [
        ("p.ts", "import x from 'y';\nexport const S: string = 'a' as const;", "S", 2),
        ("p.ts", "export const P = {\n  s: 'a',\n} satisfies T;\ntype K = keyof typeof P;", "P.s", 2),
        ("p.mts", "export enum P { S = 'a' }", "P.S", 1),
        ("p.tsx", "const S = 'a';\nexport default { S, view: () => <b>{S}</b> };", "default.S", 1),
        ("p.cjs", "module.exports = {\n  S: 'a' };", "S", 2),
        ("p.js", "exports.S = 'a';\nexports.T = 'b';", "S", 1),
    ],
)
def test_each_way_to_declare_one_is_read(file, source, name, line):
    assert read_constant(source, file, name) == ("a", line)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("const S = 'a';\nconst = ;", "p.ts:2: not valid JavaScript or TypeScript"),
        ("import { A } from './a';\nconst S = `${A}`;", "p.ts:2: `S` cannot be known"),
        ("exports.S = 'a';\nif (x) exports.S = 'b';", "p.ts:2: `S` cannot be known"),
        ("const S = (q: string) => `${q}`;", "provider: command"),
    ],
)
def test_the_error_names_the_line(source, message):
    with pytest.raises(ConfigError, match=message):
        read_constant(source, "p.ts", "S")
