"""The contents of report.json. Everything that people read is rendered from a `Report` alone."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.json_schema import SkipJsonSchema

from ci_eval.errors import EXIT_BLOCKED, EXIT_UNMEASURED, ConfigError

SCHEMA_VERSION = 1
MAX_REPORT_BYTES = 256 * 2**20

Score = Annotated[float, Field(ge=0, le=1)]
# JSON and file names can spell half a surrogate pair, which UTF-8 cannot.
Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="backslashreplace").decode())]
CostUnit = Literal["usd", "tokens", "calls", "seconds"]


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"  # the answer's fault, time-outs of its code included
    ERRORED = "errored"  # our fault or the provider's
    SKIPPED = "skipped"  # left out by design


_MEASURED = frozenset({Outcome.PASSED, Outcome.FAILED})


class PartKind(StrEnum):
    """What a part of a subject is."""

    PROMPT = "prompt"
    MODEL = "model"
    SERVER = "llm-ls"
    AGENT = "agent"
    SETTINGS = "settings"
    VARIABLES = "variables"
    WATCH = "watch"


class Verdict(StrEnum):
    """From best to worst."""

    SKIPPED = "skipped"
    PASSED = "passed"
    NO_BASELINE = "no-baseline"
    INCONCLUSIVE = "inconclusive"
    UNMEASURED = "unmeasured"
    REGRESSED = "regressed"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)


class Spend(Record):
    usd: float = 0.0
    tokens: int = 0
    calls: int = 0
    seconds: float = 0.0

    def __add__(self, other: Spend) -> Spend:
        return Spend(
            usd=self.usd + other.usd,
            tokens=self.tokens + other.tokens,
            calls=self.calls + other.calls,
            seconds=self.seconds + other.seconds,
        )


class Cap(Record):
    usd: float | None = None
    tokens: int | None = None
    calls: int | None = None
    minutes: float | None = None


class GateRules(Record):
    """Kept in the report so that `compare` and `merge` judge as the run would have."""

    margin: float = 0.02
    confidence: float = 0.95
    rule: Literal["auto", "paired", "breaks", "strict"] = "auto"
    inconclusive: Literal["pass", "block"] = "pass"
    advisory: bool = False
    floor: float | None = None
    max_cost_growth: float | None = None
    max_latency_growth: float | None = None
    early_stop: bool = True
    resample: bool = True


class TrialStep(Record):
    """One call that an agent or an app made to its model."""

    seen: Text = ""  # what was new in the request
    said: Text = ""
    tools: tuple[Text, ...] = ()
    cost: Spend = Spend()


class Conduct(Record):
    """What an agent or an app did in one sample."""

    tools: tuple[Text, ...] = ()  # the name of each call
    commands: tuple[Text, ...] = ()
    skills: tuple[Text, ...] = ()
    # What it could have used.
    offered_tools: tuple[Text, ...] = ()
    offered_skills: tuple[Text, ...] = ()
    running_servers: tuple[Text, ...] = ()
    paths: tuple[Text, ...] = ()  # of its workspace, at the start
    touched: tuple[Text, ...] = ()  # the paths that it added, edited or deleted, judged or not
    failed_servers: dict[Text, Text] = {}
    fault: Text = ""  # why it cannot be said to have done its work, such as a crash


class CheckResult(Record):
    score: Score  # the share of samples that kept the rule
    breach: Text = ""
    # The skill, tools or files that the rule forbids, in words, each with whether any sample had it to use.
    forbidden: dict[Text, bool] = Field({}, exclude_if=lambda value: not value)


class CaseResult(Record):
    """One side's result on one case, its samples averaged."""

    outcome: Outcome
    score: Score = 0.0
    output: Text = ""
    reason: Text = ""
    log: Text = ""
    # The share of its samples that failed because the limit on tokens was used up before the answer.
    starved: Score = 0.0
    # Its model was to write tests, and wrote none that passes.
    is_unanswered: bool = Field(False, exclude_if=lambda value: not value)
    # What the replies cost when first paid for, cached or not; `seconds` is the model's latency.
    cost: Spend = Spend()
    # The dollars of `cost` by reply, since results that ask the same share one reply and one payment.
    receipts: dict[str, float] = {}
    # Metric name -> (numerator, denominator). A suite's metric is the sum of the first over the sum of the second.
    tallies: dict[str, tuple[float, float]] = {}
    # Only for an agent's trials: its own work and its model's latency.
    trial_seconds: float | None = Field(None, ge=0, lt=1e9)
    # The models that the provider says answered.
    served: tuple[Text, ...] = ()
    # Those that it asked for and that have no price of their own, so that `cost` may be too low.
    unpriced: tuple[Text, ...] = ()
    # What an app or llm-ls sent to its model, whole. Only a run of chosen cases keeps these.
    requests: tuple[Text, ...] = ()
    # One for each sample. The run sums them up in `checks` and `uses`, and no report holds them.
    conduct: SkipJsonSchema[tuple[Conduct, ...]] = Field((), exclude=True)
    checks: dict[Text, CheckResult] = {}
    # How often a sample used each tool and skill, on average.
    uses: dict[Text, Annotated[float, Field(gt=0)]] = {}
    # The MCP servers that did not start, with the reason.
    failed_servers: dict[Text, Text] = {}
    # The paths whose edits by an agent were left out of the judging.
    dropped_edits: tuple[Text, ...] = ()
    # Plain JSON that belongs to the kind of suite. It is only ever shown, by the keys that have a method below.
    details: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _with_trial_seconds(cls, stored: Any) -> Any:
        """Earlier releases stored them among the details."""
        details = stored.get("details") if isinstance(stored, dict) and "trial_seconds" not in stored else None
        is_trial = isinstance(details, dict) and "instruction" in details
        return {**stored, "trial_seconds": details.get("seconds")} if details and is_trial else stored

    @property
    def measured(self) -> bool:
        return self.outcome in _MEASURED

    @property
    def expected(self) -> str:
        """A known good answer to show beside the output, such as the text that was cut from a hole."""
        return expected if isinstance(expected := self.details.get("expected"), str) else ""

    @property
    def instruction(self) -> str:
        """What an agent was asked to do. Only the result of a trial has one, and its `output` is then a diff."""
        return instruction if isinstance(instruction := self.details.get("instruction"), str) else ""

    @property
    def seconds(self) -> float:
        """The model's latency, and in a trial the agent's own work too."""
        return self.cost.seconds if self.trial_seconds is None else self.trial_seconds

    @property
    def steps(self) -> list[TrialStep]:
        try:
            return [TrialStep.model_validate(step) for step in self.details.get("steps", ())]
        except (ValidationError, TypeError):  # a report may come from anyone
            return []

    def curve(self, metric: str) -> list[float]:
        """The metric after each step, for a suite whose cases take steps. A report may come from anyone."""
        steps = self.details.get("progress") or self.details.get("curve")
        values = [step.get(metric) for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []
        return [value for value in values if isinstance(value, int | float) and 0 <= value <= 1]


class Redraw(Record):
    """The scores of both sides on fresh samples."""

    base: Score
    head: Score
    checks: dict[str, tuple[Score, Score]] = {}


class SourceLine(Record):
    """Where a case comes from, numbered from 1 as an editor does."""

    path: str
    line: int
    text: str
    link: str = ""  # with no host, so that it can only lead to the site that shows it


class CaseReport(Record):
    id: str
    # The start of a hash of what measures it. With the id, it tells the same case in another suite.
    fingerprint: str = ""
    group: str = ""
    # Ways to break the scores down, such as {"language": "rust", "kind": "block"}.
    labels: dict[str, str] = {}
    must_pass: bool = False
    source: SourceLine | None = None
    asked: str = ""  # the change's prompt, for some of the cases that broke
    base: CaseResult | None = None
    head: CaseResult | None = None
    redraws: tuple[Redraw, ...] = ()

    @property
    def pair(self) -> tuple[float, float] | None:
        base, head = self.base, self.head
        if base is not None and head is not None and base.outcome in _MEASURED and head.outcome in _MEASURED:
            return base.score, head.score
        return None

    @property
    def errored(self) -> bool:
        return any(result and result.outcome is Outcome.ERRORED for result in (self.base, self.head))

    @property
    def skipped(self) -> bool:
        return any(result and result.outcome is Outcome.SKIPPED for result in (self.base, self.head))

    @property
    def broke(self) -> bool:
        return (pair := self.pair) is not None and pair[1] < pair[0]

    @property
    def fixed(self) -> bool:
        return (pair := self.pair) is not None and pair[1] > pair[0]


class Sides(Record):
    base: dict[str, float] = {}
    head: dict[str, float] = {}


class Comparison(Record):
    """Scores over some cases. A side that did not run is None."""

    base: Score | None = None
    head: Score | None = None
    delta: float | None = None
    interval: tuple[float, float] | None = None
    measured: int = 0
    total: int = 0
    metrics: Sides = Sides()
    base_cost: Spend = Spend()
    head_cost: Spend = Spend()


class GroupReport(Comparison):
    name: str
    regressed: bool = False


class CheckReport(Record):
    """One of a suite's `checks`: the share of samples that kept it on each side."""

    name: Text
    verdict: Verdict
    cause: str = ""
    base: Score | None = None
    head: Score | None = None
    measured: int = 0
    example: str = ""  # a case in which the change breaks it, and how


class Change(Record):
    """One part of the subject that differs between the sides."""

    what: PartKind
    summary: str
    path: str | None = None  # from the repository's root
    line: int | None = None
    diff: str = ""  # unified, and cut short if long


class Cell(Record):
    """Where a suite's report sits in a grid of models and prompts."""

    suite: str
    model: str
    prompt: str
    # The base's model and prompt that it is compared with.
    current: tuple[str, str] | None = None
    # The change adds it and keeps the current one, so the comparison helps to choose, and does not block.
    is_candidate: bool = False


class RequestDiff(Record):
    """The first request of one case that an app sent differently on the two sides."""

    case: str
    diff: Text


class CostChange(Record):
    """The mean for one task, over those that both sides finished."""

    unit: CostUnit
    base: float
    head: float
    delta: float
    interval: tuple[float, float] | None = None


class SuiteReport(Comparison):
    name: str
    kind: str
    verdict: Verdict
    # Why the verdict is what it is, as a sentence; set for `unmeasured`, `no-baseline`, `regressed` and `skipped`.
    cause: str = ""
    gate: GateRules = GateRules()
    cell: Cell | None = None
    changes: tuple[Change, ...] = ()
    request_diff: RequestDiff | None = None
    # A hash of both subjects, the yardstick and the gate, on which the shards of a run must agree.
    fingerprint: str = ""
    # Above 0 if the run found that earlier results no longer hold, and judged its cases again.
    revision: int = 0
    p_value: float | None = None
    # The smallest drop that these cases would catch four times in five; None if they can never block.
    detectable_drop: float | None = None
    stopped_early: bool = False
    # The part of the change whose reversal fixes the broken cases.
    culprit: Change | None = None
    costs: tuple[CostChange, ...] = ()  # of an agent
    notes: tuple[str, ...] = ()
    groups: tuple[GroupReport, ...] = ()
    checks: tuple[CheckReport, ...] = ()
    cases: tuple[CaseReport, ...] = ()
    # Cases that the change adds or edits, under the change's own yardstick. They never gate.
    proposed: tuple[CaseReport, ...] = ()

    @property
    def blocks(self) -> bool:
        if self.gate.advisory:
            return False
        if self.verdict is Verdict.INCONCLUSIVE:
            return self.gate.inconclusive == "block"
        return self.verdict in (Verdict.REGRESSED, Verdict.UNMEASURED)


class Waiver(Record):
    by: str
    reason: str
    head: str


class HistoryPoint(Record):
    commit: str
    time: str
    scores: dict[str, Score]
    fresh: bool = False


class Shard(Record):
    index: int = Field(ge=1)
    count: int = Field(ge=1)

    @classmethod
    def read(cls, text: str, source: str) -> Shard:
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ConfigError(f"{source} is {text!r}; give I/N with I from 1 to N, such as 2/4")
        return cls(index=int(match[1]), count=int(match[2]))


class RunMode(Record):
    exhaustive: bool = False
    reference: bool = False
    cases: tuple[str, ...] = ()  # all, if empty


class Report(Record):
    schema_version: int = Field(SCHEMA_VERSION, alias="schema")
    verdict: Verdict
    cause: str = ""
    base: str | None = None
    head: str | None = None
    config: str = "ci-eval.yml"  # from the repository's root
    sandbox: str = ""
    spend: Spend = Spend()
    cap: Cap = Cap()
    command: str = ""  # reproduces the run; with `--suite S --case ID` added, one case
    mode: RunMode | None = None  # None if no run made the report, or an earlier release's did
    notes: tuple[str, ...] = ()
    shard: Shard | None = None
    waiver: Waiver | None = None
    history: tuple[HistoryPoint, ...] = ()
    suites: tuple[SuiteReport, ...] = ()

    @property
    def affected(self) -> list[SuiteReport]:
        return [suite for suite in self.suites if suite.verdict is not Verdict.SKIPPED or suite.proposed]

    @property
    def exit_code(self) -> int:
        if self.waiver:
            return 0
        if self.verdict is Verdict.UNMEASURED:
            return EXIT_UNMEASURED
        if self.shard:
            return 0  # only the merged shards can block
        blocked = self.verdict is Verdict.REGRESSED or any(suite.blocks for suite in self.suites)
        return EXIT_BLOCKED if blocked else 0


def pool_tallies(results: Iterable[CaseResult]) -> dict[str, float]:
    """Each metric over all the results. One that some result lacks is left out, as it would not be exact."""
    tallies = [result.tallies for result in results]
    pooled = {}
    for name in tallies[0] if tallies else ():
        if all(name in each for each in tallies) and (whole := sum(each[name][1] for each in tallies)):
            pooled[name] = sum(each[name][0] for each in tallies) / whole
    return pooled


def read_report(path: Path) -> Report:
    """Read a report.json, which may come from anyone."""
    fix = "give a report.json that ci-eval wrote"
    try:
        if path.stat().st_size > MAX_REPORT_BYTES:
            raise ConfigError(f"{path} is over {MAX_REPORT_BYTES // 2**20} MiB; {fix}")
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; {fix}") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON ({error}); {fix}") from error
    version = data.get("schema") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise ConfigError(f"{path} has no `schema` number; {fix}")
    if version > SCHEMA_VERSION:
        raise ConfigError(
            f"{path} has schema {version}, and this ci-eval reads up to {SCHEMA_VERSION}; upgrade ci-eval"
        )
    try:
        return Report.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}; {fix}") from error
