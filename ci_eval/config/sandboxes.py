"""The back ends that `sandbox.kind` can name."""

DEFAULT_SANDBOX = "docker"
# It needs no engine, and does not isolate.
HOST_SANDBOX = "process"
CLUSTER_SANDBOX = "kubernetes"

# Each module has a `SANDBOX` class, made with the options, the cache and the environment.
SANDBOXES = {
    DEFAULT_SANDBOX: "ci_eval.sandbox.docker",
    HOST_SANDBOX: "ci_eval.sandbox.process",
    CLUSTER_SANDBOX: "ci_eval.sandbox.kubernetes.sandbox",
}
