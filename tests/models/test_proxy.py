import threading
import time
from contextlib import closing
from urllib.request import urlopen

from ci_eval.budget import Budget
from ci_eval.models.metering.proxy import ProxyResponse, Relay
from ci_eval.results import Cap
from ci_eval.sandbox.base import Recipe


def test_waiting_for_the_model_uses_none_of_the_subject_s_time(rig):
    job = rig.sandbox.start(rig.sandbox.prepare(Recipe(name="empty", workers=("relay",))))
    answers = []

    def slow_model(request):
        relay.in_background(lambda: "finished")
        time.sleep(2)
        return ProxyResponse(200, f"{request.path} {request.body}")

    def call():
        with urlopen(f"{relay.origin}/route?query", b'{"a": 1}') as response:
            answers.append(response.read())

    with closing(Relay(job, Budget(Cap()))) as relay:
        caller = threading.Thread(target=call)
        caller.start()
        while relay._events.empty():  # so that a busy machine's delay is not the subject's time
            time.sleep(0.01)
        assert next(relay.events(slow_model, seconds=1.5)) == "finished"
        caller.join()
    assert answers == [b"/route {'a': 1}"]
