"""The ways to build and test a project."""

# By runner, in the order of detection. Each module has a `TOOLCHAIN`, and is imported only when needed.
TOOLCHAINS = {
    "pytest": "ci_eval.toolchains.pytest.toolchain",
    "cargo": "ci_eval.toolchains.cargo",
    "vitest": "ci_eval.toolchains.vitest",
    "jest": "ci_eval.toolchains.jest",
    "mocha": "ci_eval.toolchains.mocha",
    "node:test": "ci_eval.toolchains.node_test",
    "go": "ci_eval.toolchains.go",
    "maven": "ci_eval.toolchains.maven",
    "gradle": "ci_eval.toolchains.gradle",
    "junit": "ci_eval.toolchains.junit",
}
