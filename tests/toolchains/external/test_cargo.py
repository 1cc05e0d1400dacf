"""cargo's own traps, and what the external toolchains share, shown on the quickest of them."""

import pytest

from ci_eval.errors import SetupError
from ci_eval.sandbox.worker_client import CodeFault
from tests.toolchains.tally import open_tally

pytestmark = pytest.mark.slow

LIB = "pub mod sums;\n#[test]\nfn adds() { assert_eq!(sums::add(2, 3), 5); }\n"
SMALL = {"src/lib.rs": LIB, "tests/sums.rs": None, "tests/world.rs": None}
# Only a job's scratch folder outlasts a run.
FLAKY = """
#[test]
fn flickers() {
    let path = std::env::var("CI_EVAL_SCRATCH").unwrap() + "/flicker";
    assert!(std::fs::remove_file(&path).is_err());
    std::fs::write(path, "").unwrap();
}
"""
MANIFEST = '[package]\nname = "tally"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\n'
KILL_WORKER = 'std::process::Command::new("sh").args(["-c", "kill -9 $(cat $CI_EVAL_SCRATCH/worker)"]).status().ok();'


@pytest.fixture(scope="module")
def tally(tmp_path_factory):
    files = SMALL | {
        "src/lib.rs": LIB + FLAKY + "#[test]\nfn filtered() {}",
        "build.sh": '#!/bin/sh\n! grep -E "[ ]$|$BANNED" src/*.rs',
        "wrapper.sh": '#!/bin/sh\nWRAPPED=1 exec cargo "$@"',
        "Cargo.toml": MANIFEST + '[[test]]\nname = "own"\nharness = false',
        "tests/own.rs": "fn main() { assert_eq!((std::env::args().count(), tally::sums::add(7, 7)), (1, 14)); }",
        "tests/wrapped.rs": '#[test]\nfn wrapped() { std::env::var("WRAPPED").unwrap(); }',
    }
    options = {"build_command": "./build.sh", "env": ["BANNED=wrapping_add"], "runner_command": "./wrapper.sh"}
    extra = ["--", "--skip", "filtered"]
    with open_tally("cargo", tmp_path_factory.mktemp("cargo"), files, runner_extra_args=extra, **options) as tally:
        yield tally


def test_honours_the_runners_settings_and_leaves_out_a_flaky_test(tally):
    assert tally.reference.passing == (
        "doc::src/sums.rs - sums::double",
        "src/lib.rs::adds",
        "tests/own.rs::main",
        "tests/wrapped.rs::wrapped",
    )
    assert tally.reference.flaky == ("src/lib.rs::flickers",)


def test_the_build_command_sees_env_and_can_reject_an_answer(tally):
    judgement = tally.judge("a.wrapping_add(b)")
    assert (judgement.passed, judgement.tests_passed, judgement.failed_tests) == (False, 0, ())


def test_spacing_is_not_taken_on_trust_where_the_build_checks_it(tally):
    assert tally.decide("a+b") is None


def test_the_compiler_stays_stable(tally):
    assert "E0554" in tally.judge_files({"src/lib.rs": f"#![feature(never_type)]\n{LIB}".encode()}).reason


def test_one_failing_program_hides_no_other_and_a_doctest_may_move(tally):
    assert tally.judge("if a == 2 { 0 }\n\n else { a + b }").failed_tests == ("src/lib.rs::adds",)


def test_a_test_with_a_harness_of_its_own_counts(tally):
    assert tally.judge("if a == 7 { 0 } else { a + b }").failed_tests == ("tests/own.rs::main",)


def test_a_test_that_is_skipped_or_gone_fails(tally):
    for lib in (LIB.replace("#[test]", "#[test] #[ignore]"), "pub mod sums;"):
        assert tally.judge_files({"src/lib.rs": lib.encode()}).failed_tests == ("src/lib.rs::adds",)


def test_what_the_code_prints_is_not_a_result(tally):
    event = r"{{ \"type\": \"test\", \"name\": \"adds\", \"event\": \"ok\" }}"
    answer = f'{{ use std::io::Write; writeln!(std::io::stdout(), "{event}").ok(); std::process::exit(0) }}'
    assert "src/lib.rs::adds" in tally.judge(answer).failed_tests


def test_an_earlier_answer_leaves_nothing_in_the_build(tally):
    assert not tally.judge('{ std::fs::write("target/left", "").ok(); a - b }').passed
    assert tally.judge_files({"src/lib.rs": LIB.encode()}).passed
    assert tally.job.get("target/left") is None


def test_code_that_kills_the_worker_is_the_code_s_fault(tmp_path):
    files = SMALL | {"build.sh": "#!/bin/sh\necho $PPID > $CI_EVAL_SCRATCH/worker"}
    with (
        open_tally("cargo", tmp_path, files, build_command="./build.sh") as tally,
        pytest.raises(CodeFault, match="killed"),
    ):
        tally.judge(f"{{ {KILL_WORKER} a + b }}")


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"src/lib.rs": "#[test]\nfn fails() { panic!(); }"}, "no test of tally passes"),
        (
            {
                "Cargo.toml": '[package]\nname = "t"\nversion = "0.1.0"\n[lib]\npath = "copy.rs"\n[workspace]',
                "copy.rs": "#[test]\nfn passes() {}",
            },
            "use another copy",
        ),
    ],
)
def test_a_project_that_measures_nothing_is_an_error(tmp_path, files, complaint):
    with (
        pytest.raises(SetupError, match=complaint),
        open_tally("cargo", tmp_path, SMALL | files, runner_extra_args=["--lib"]),
    ):
        pass
