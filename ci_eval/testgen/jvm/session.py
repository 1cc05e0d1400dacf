"""Generates and runs tests for one class."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ci_eval.cache import digest
from ci_eval.testgen.jvm.classes import JavaClass
from ci_eval.testgen.jvm.client import JvmClient, JvmDied, ask_each
from ci_eval.testgen.jvm.files import JUNIT_4, class_source
from ci_eval.testgen.jvm.syntax import with_expected
from ci_eval.testgen.target import (
    PROCESS_DIED,
    Batch,
    Module,
    Mutant,
    OwnTests,
    Request,
    Run,
    RunStatus,
    Test,
    Unusable,
)

_MAX_REPAIRS = 6
_SKIPPED = "JUnit skipped it"
_EXPECTS_EXCEPTION = re.compile(r"Throw|catch|[eE]xpect")


class JavaSession:
    def __init__(
        self, jvm: JvmClient, subject: JavaClass, test_classes: Sequence[JavaClass], documented: Sequence[str]
    ) -> None:
        self._documented = documented
        self._jvm, self._subject, self._test_classes = jvm, subject, test_classes
        self._started = jvm.cpu_seconds
        self._compile_errors: dict[str, str | None] = {}
        try:
            found = jvm.ask("open", name=subject.name, source=subject.source, module=subject.maven_module)
        except JvmDied as died:
            found = {"unusable": f"ends the JVM when it is loaded: {died}"}
        if "unusable" in found or not found["mutants"]:
            raise Unusable(f"{subject.name} {found.get('unusable', 'has no code that PIT mutates')}")
        self._probes = [(frozenset(lines), frozenset(map(tuple, branches))) for lines, branches in found["probes"]]
        self._owners = [subject.function_at(max(lines, default=0)) for lines, _ in self._probes]
        self.module = Module(
            name=subject.name,
            path=subject.path,
            source=subject.source,
            framework=JUNIT_4 if found["junit4"] else "",
            functions=subject.functions,
            lines=frozenset(found["lines"]),
            branches=frozenset((int(line), way) for line, count in found["branches"].items() for way in range(count)),
            mutants=tuple(self._mutant(number, *each) for number, each in enumerate(found["mutants"])),
        )

    @property
    def cpu_seconds(self) -> float:
        return self._jvm.cpu_seconds - self._started

    def existing(self) -> OwnTests:
        # Any test of the Maven module may reach the class through another, and only running it can tell.
        near = [each for each in self._test_classes if each.maven_module == self._subject.maven_module]
        tests = []
        for each, found in zip(near, self._jvm.ask("discover", classes=[each.name for each in near]), strict=True):
            for unique_id, name in sorted(found):
                method = next((one for one in each.functions if one.name.split("(")[0].split(".")[-1] == name), None)
                code = "\n".join(each.lines[method.first_line - 1 : method.last_line]) if method else ""
                code = f"// {unique_id}\n{code}"
                tests.append(Test(name=name, code=code, origin="existing", recipe={"unique_id": unique_id}))
        return OwnTests(tests=tuple(tests))

    def generate(self, request: Request) -> Batch:
        parents = [test.recipe["id"] for test in request.parents if "id" in (test.recipe or {})]
        if request.parents and not parents:
            return Batch(tests=())
        focus = next((each for each in self.module.functions if each.name == request.focus), None)
        wanted = set(request.mutants)
        mutants = [
            (each.function != request.focus, n) for n, each in enumerate(self.module.mutants) if each.id in wanted
        ]
        probes = [n for n, (lines, ways) in enumerate(self._probes) if lines & request.lines or ways & request.branches]
        search = {
            name: getattr(request, name) for name in ("kind", "inputs", "seed", "size", "effort", "seconds", "clock")
        }
        search |= {"firstLine": focus.first_line if focus else 1, "lastLine": focus.last_line if focus else 2**30}
        search |= {"parents": parents, "probes": probes, "mutants": [number for _, number in sorted(mutants)]}
        try:
            found = self._jvm.ask("generate", search=search | {"documented": self._documented})
        except JvmDied:
            return Batch(tests=(), executions=request.effort, fault=PROCESS_DIED)
        return Batch(tests=tuple(_test(each, request) for each in found["tests"]), executions=found["executions"])

    def run(self, tests: Sequence[Test]) -> Sequence[Run]:
        results = self._results(tests)
        current, latest = dict(enumerate(tests)), dict(enumerate(results))
        repaired: dict[int, Test] = {}
        for _ in range(_MAX_REPAIRS):
            current = {n: fixed for n, test in current.items() if (fixed := self._repair(test, latest[n]))}
            latest = dict(zip(current, self._results(list(current.values())), strict=True))
            repaired |= {n: test for n, test in current.items() if "error" not in latest[n]}
        return [replace(self._run(result), repaired=repaired.get(n)) for n, result in enumerate(results)]

    def kills(self, tests: Sequence[Test], mutants: Sequence[str], *, every: bool = False) -> Sequence[frozenset[str]]:
        names = self._compile(tests)

        def ask(ids: Sequence[str], some: Sequence[str] = names) -> Any:
            return self._jvm.ask("kills", tests=some, mutants=[int(id.rpartition("#")[2]) for id in ids], every=every)

        def first_to_die(id: str, _: JvmDied) -> list[int]:
            """The mutant ends the JVM, which PIT too counts as caught."""
            for place, name in enumerate(names):
                with suppress(JvmDied):
                    if not ask([id], [name])[0]:
                        continue
                return [place]
            return []

        killers = ask_each(mutants, ask, first_to_die) if tests else [[] for _ in mutants]
        pairs = list(zip(mutants, killers, strict=True))
        return [frozenset(id for id, places in pairs if place in places) for place in range(len(tests))]

    def format(self, files: Mapping[str, str]) -> Mapping[str, str]:
        return files  # `Syntax.render` lays them out

    def rerun(self, tests: Sequence[Test], times: int, seed: int) -> Sequence[Sequence[bool]]:
        names = self._compile(tests)

        def once(turn: int) -> list[bool]:
            return ask_each(
                names, lambda some: self._jvm.ask("together", tests=some, seed=seed + turn), lambda *_: False
            )

        turns = [once(turn) for turn in range(times)]
        return [[turn[place] for turn in turns] for place in range(len(tests))]

    def _mutant(self, number: int, line: int, description: str) -> Mutant:
        function = self._subject.function_at(line)
        code = self._subject.lines[line - 1].strip() if 0 < line <= len(self._subject.lines) else ""
        return Mutant(
            id=f"{self._subject.simple_name}#{number}",
            function=function.name if function else "",
            line=line,
            diff=f"- {code}\n+ {code} // {description}",
        )

    def _class_of(self, test: Test) -> tuple[str, str]:
        """Its name and source. Each test is compiled as a class of its own."""
        name = f"T{digest(test.code, test.preamble, self._subject.package)[:16]}"
        source = class_source(self._subject.package, name, test.preamble, [test.code], self.module.framework)
        return ".".join(filter(None, [self._subject.package, name])), source

    def _compile(self, tests: Sequence[Test]) -> list[str]:
        classes = [
            (test.recipe["unique_id"], "") if test.origin == "existing" else self._class_of(test) for test in tests
        ]
        if new := [
            (name, source) for name, source in dict(classes).items() if source and name not in self._compile_errors
        ]:

            def ask(some: Sequence[tuple[str, str]]) -> list[str | None]:
                errors = self._jvm.ask("compile", sources=dict(some))
                return [errors.get(name) for name, _ in some]

            errors = ask_each(new, ask, lambda _, died: f"it ends the compiler: {died}")
            self._compile_errors |= zip(dict(new), errors, strict=True)
        return [name for name, _ in classes]

    def _results(self, tests: Sequence[Test]) -> list[dict[str, Any]]:
        names = self._compile(tests)
        sound = [name for name in dict.fromkeys(names) if not self._compile_errors.get(name)]
        throwing = [
            name
            for name, test in zip(names, tests, strict=True)
            if test.origin == "existing" or _EXPECTS_EXCEPTION.search(test.code + "".join(test.preamble))
        ]
        answers = ask_each(
            sound,
            lambda some: self._jvm.ask("run", tests=some, throwing=throwing),
            lambda _, died: {"error": f"it ends the JVM: {died}"},
        )
        by_name = dict(zip(sound, answers, strict=True))
        results = [by_name.get(name) or {"error": f"does not compile: {self._compile_errors[name]}"} for name in names]
        # Passing null is misuse unless the class says otherwise, so what follows from it is no suspected bug.
        return [
            {key: value for key, value in result.items() if key != "trace" or not re.search(r"\bnull\b", test.code)}
            for test, result in zip(tests, results, strict=True)
        ]

    def _repair(self, test: Test, result: dict[str, Any]) -> Test | None:
        if "line" not in result or "actual" not in result or test.kind == "property":
            return None
        # The method is the last thing in its class.
        above = self._class_of(test)[1].count("\n") - test.code.count("\n") - 2
        return with_expected(test, result["line"] - above, result["actual"])

    def _run(self, result: dict[str, Any]) -> Run:
        hit = result.get("probes", [])
        by_function = defaultdict(list)
        for probe in hit:
            if owner := self._owners[probe]:
                by_function[owner.name].append(probe)
        failure = (
            RunStatus.WRONG if result.get("asserted") else RunStatus.CRASHED if "trace" in result else RunStatus.BROKEN
        )
        return Run(
            status=failure if "error" in result else RunStatus.PASSED,
            lines=frozenset().union(*(self._probes[probe][0] for probe in hit)),
            branches=frozenset().union(*(self._probes[probe][1] for probe in hit)),
            paths=frozenset((name, digest(probes)[:12]) for name, probes in by_function.items()),
            error=result.get("error", ""),
            is_skipped=_SKIPPED in result.get("error", ""),
            trace=digest(result["trace"])[:12] if "trace" in result else "",
        )


def _test(found: dict[str, Any], request: Request) -> Test:
    callee = found["callee"]
    name = f"{callee}{found['outcome']}" if found["outcome"] else f"test{callee[0].upper()}{callee[1:]}"
    body = "".join(f"    {statement}\n" for statement in found["statements"])
    return Test(
        name=name,
        code=f"@Test\nvoid {name}() throws Exception {{\n{body}}}",
        preamble=tuple(f"import {each};" for each in found["imports"]),
        kind=request.kind,
        origin="bred" if request.parents else "search",
        recipe={"id": found["id"]} if "id" in found else None,
    )
