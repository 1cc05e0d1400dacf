"""What real providers do and a polite mock does not, as scripts for the loopback `Provider`.

    with Provider(OpenRouter(lambda call: "return 1")) as server: ...

Each has its vendor's rate limit, errors, reasoning and billing. `speed` runs its clock faster.
"""

import math
import threading
import time
from dataclasses import replace

from tests.support.provider import Fail, Say

THINKING_TOKENS = 1100


def error(status, headers=None, /, **fields):
    return Fail(status, {"error": fields}, headers or {})


class Profile:
    entry = ()  # what a user has to write, beside the URL and the price
    model = "small"
    burst, rate = 10, 3  # a bucket of calls, and its refill each second
    thinks = True
    takes_temperature = True
    limit_fields = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    context = 50_000  # characters

    def __init__(self, answer, speed=1, latency=0.0):
        self.answer, self.speed, self.latency = answer, speed, latency
        self.admitted = []  # the time of each call that the limit let through
        self._level, self._filled = self.burst, time.monotonic()
        self._lock = threading.Lock()

    def __call__(self, call):
        if refusal := self.reject(call):
            return refusal
        with self._lock:
            if wait := self.wait():
                return self.limited(wait)
            self.admitted.append(time.monotonic())
            number = len(self.admitted)
        if len(call.prompt) > self.context:
            return self.overflow()
        text = self.answer(call)
        limit = next((call.body[key] for key in self.limit_fields if key in call.body), math.inf)
        thinking = min(limit, THINKING_TOKENS * self.thinks)
        text = text[: 4 * min(len(text), limit - thinking)]
        tokens = (len(call.prompt) // 4 + 10, thinking + math.ceil(len(text) / 4))
        say = Say(text, truncated=tokens[1] >= limit, tokens=tokens, reasoning=thinking)
        return self.finish(replace(say, delay=self.latency / self.speed), number)

    def least_seconds(self, calls):
        """From the first of so many calls to the last, at the fastest that the limit allows."""
        return max(0, calls - self.burst) / self.rate / self.speed

    def wait(self):
        now = time.monotonic()
        self._level = min(self.burst, self._level + (now - self._filled) * self.rate * self.speed)
        self._filled = now
        if self._level < 1:
            return (1 - self._level) / self.rate
        self._level -= 1
        return 0

    def reject(self, call):
        if "temperature" in call.body and not self.takes_temperature:
            return self.no_temperature()
        return None

    def finish(self, say, number):
        return say

    def retry_after(self, wait):
        return {"Retry-After": math.ceil(wait) / self.speed}


class OpenAI(Profile):
    """A reasoning model, in a project that defaults to the priority tier."""

    model, takes_temperature = "gpt-5-mini", False

    def reject(self, call):
        if "max_tokens" in call.body:
            message = "Unsupported parameter: 'max_tokens' is not supported with this model. "
            message += "Use 'max_completion_tokens' instead."
            return error(400, message=message, param="max_tokens", code="unsupported_parameter")
        return super().reject(call)

    def no_temperature(self):
        message = "Unsupported value: 'temperature' does not support 0.2 with this model."
        return error(400, message=message, param="temperature", code="unsupported_value")

    def limited(self, wait):
        message = f"Rate limit reached on requests per min. Please try again in {1000 * wait / self.speed:.0f}ms."
        return error(429, message=message, type="requests", code="rate_limit_exceeded")

    def overflow(self):
        return error(400, message="Your input exceeds the context window of this model.", param="input")

    def finish(self, say, number):
        return replace(say, fields={"service_tier": "priority"}, markup=2)


class OpenAIResponses(OpenAI):
    model, entry = "gpt-5-codex", (("api", "responses"),)

    def reject(self, call):
        if not call.path.endswith("/responses"):
            return error(404, message="This model is only supported in v1/responses and not in v1/chat/completions.")
        return super().reject(call)

    def finish(self, say, number):
        return replace(say, text="", tool=("write", {"path": "a.py", "content": say.text})) if number % 5 == 0 else say


class Azure(OpenAI):
    model = "my-deployment"

    def limited(self, wait):
        message = "Requests have exceeded token rate limit of your current tier."
        return error(429, self.retry_after(wait), code="429", message=message)

    def overflow(self):
        return error(400, code="context_length_exceeded", message="Input tokens exceed the configured limit.")

    def finish(self, say, number):
        return say


class Anthropic(Profile):
    model, takes_temperature, entry = "claude-sonnet-5", False, (("provider", "anthropic"),)

    def no_temperature(self):
        return error(400, type="invalid_request_error", message="`temperature` is deprecated for this model.")

    def limited(self, wait):
        return error(429, self.retry_after(wait), type="rate_limit_error", message="This would exceed your limit.")

    def overflow(self):
        return error(400, type="invalid_request_error", message="prompt is too long: 213462 tokens > 200000 maximum")

    def finish(self, say, number):
        return error(529, type="overloaded_error", message="Overloaded") if number % 40 == 0 else say


class Gemini(Profile):
    """So many calls in each minute, with the wait in the body alone. Reasoning shows only in the total."""

    model, burst = "gemini-3-flash", 50
    _opened = -math.inf

    def wait(self):
        now = time.monotonic() * self.speed
        if now >= self._opened + 60:
            self._opened, self._level = now, self.burst
        self._level -= 1
        return self._opened + 60 - now if self._level < 0 else 0

    def least_seconds(self, calls):
        return (calls - 1) // self.burst * 60 / self.speed

    def limited(self, wait):
        delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{int(wait) / self.speed:g}s"}
        message = "You exceeded your current quota, please check your plan and billing details."
        return Fail(429, [error(429, code=429, message=message, status="RESOURCE_EXHAUSTED", details=[delay]).body])

    def overflow(self):
        message = "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."
        return Fail(400, [error(400, code=400, message=message, status="INVALID_ARGUMENT").body])

    def finish(self, say, number):
        return replace(say, counts={"completion_tokens": say.tokens[1] - say.reasoning}, reasoning=0)


class OpenRouter(Profile):
    """Errors come inside a 200, and the upstream, with its price, varies."""

    model = "qwen/qwen3-235b-a22b"

    def limited(self, wait):
        return error(200, code=429, message="Provider returned error")

    def overflow(self):
        message = "This endpoint's maximum context length is 8192 tokens. However, you requested about 9000 tokens."
        return error(400, code=400, message=message)

    def finish(self, say, number):
        say = replace(say, markup=(1, 3, 0.5)[number % 3], states_cost=True)
        return broken_off(say, "error") if number % 40 == 0 else say


class DeepSeek(Profile):
    model, limit_fields = "deepseek-reasoner", ("max_tokens",)

    def limited(self, wait):
        return error(429, message="Too many requests.", type="rate_limit_error")

    def overflow(self):
        message = "This model's maximum context length is 131072 tokens. However, you requested 140000 tokens."
        return error(400, message=message, code="invalid_request_error")

    def finish(self, say, number):
        return broken_off(say, "insufficient_system_resource") if number % 40 == 0 else say


class Vllm(Profile):
    """With no reasoning parser: the opening mark is in the chat template, and the end token leaks."""

    model, burst = "Qwen/QwQ-32B", math.inf

    def overflow(self):
        message = "The decoder prompt (length 9000) is longer than the maximum model length of 8192."
        return Fail(400, {"object": "error", "message": message, "type": "BadRequestError", "code": 400})

    def finish(self, say, number):
        thought = "Okay, let's draft it.\n```python\ndef execute(input):\n    return None\n```\nNo, that's wrong."
        text = thought if say.truncated else f"{thought}</think>{say.text}<|im_end|>"
        say = replace(say, text=text, reasoning=0)
        return broken_off(say, "abort") if number % 40 == 0 else say


class Ollama(Profile):
    """It takes only `max_tokens`, cuts a long prompt in silence, and is busy while the model loads."""

    model, burst, limit_fields, context = "qwen3:8b", math.inf, ("max_tokens",), math.inf
    _loaded = None

    def reject(self, call):
        self._loaded = self._loaded or time.monotonic() + 15 / self.speed
        if time.monotonic() < self._loaded:
            return error(503, message="server busy, please try again.", type="api_error", code=None)
        return None

    def finish(self, say, number):
        return replace(say, reasoning=0)


def broken_off(say, ending):
    return replace(say, text=say.text[: len(say.text) * 2 // 3], ending=ending)


PROFILES = {
    "openai": OpenAI,
    "openai-responses": OpenAIResponses,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "openrouter": OpenRouter,
    "deepseek": DeepSeek,
    "vllm": Vllm,
    "ollama": Ollama,
    "azure": Azure,
}
