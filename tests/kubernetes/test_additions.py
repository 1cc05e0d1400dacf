"""What a cluster's webhooks may add to a job's pod."""

import pytest

from ci_eval.errors import SandboxError
from ci_eval.sandbox.kubernetes.cluster import _refuse_additions
from ci_eval.sandbox.kubernetes.specs import MAIN

PROXY = {"name": "HTTPS_PROXY", "value": "http://proxy:3128"}


@pytest.mark.parametrize(
    ("added", "named"),
    [
        ({"env": [PROXY, {"name": "http_proxy", "value": "http://me:secret@proxy"}]}, "the variable http_proxy"),
        ({"env": [PROXY, {"name": "API_TOKEN", "value": "abc"}]}, "the variable API_TOKEN"),
        ({"env": [PROXY, {"name": "TZ", "valueFrom": {"secretKeyRef": {}}}]}, "the variable TZ"),
        ({"envFrom": [{"configMapRef": {"name": "all"}}]}, "ConfigMap"),
    ],
)
def test_only_variables_that_are_known_to_be_harmless_may_be_added(added, named):
    with pytest.raises(SandboxError, match=named):
        _refuse_additions({"containers": [{"name": MAIN, **added}]}, "evals")
