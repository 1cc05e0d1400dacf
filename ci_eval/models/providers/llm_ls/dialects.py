"""The two sets of parameters that llm-ls has had."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ci_eval.models.providers.llm_ls.backends import request_body
from ci_eval.models.providers.llm_ls.options import LlmLsOptions


@dataclass(frozen=True)
class Dialect:
    snake_case: bool  # up to 0.4.0, which knows only Hugging Face's format
    knows_llama_cpp: bool

    @classmethod
    def of(cls, initialized: Any) -> Dialect:
        """By its capabilities, since several releases give the number of an earlier one."""
        capabilities = initialized.get("capabilities") if isinstance(initialized, dict) else None
        known: Mapping[str, Any] = capabilities if isinstance(capabilities, dict) else {}
        return cls(snake_case=known.get("textDocumentSync") == 1, knows_llama_cpp="positionEncoding" in known)

    def needs_translation(self, options: LlmLsOptions) -> bool:
        return self.snake_case or (options.backend == "llamacpp" and not self.knows_llama_cpp)

    def position(self, prefix: str) -> dict[str, int]:
        """In code points, whatever encoding was agreed."""
        lines = re.split("\r\n|[\n\r\v\f\x85\u2028\u2029]" if self.snake_case else "\r\n|[\n\r]", prefix)
        return {"line": len(lines) - 1, "character": len(lines[-1])}

    def settings(self, options: LlmLsOptions, origin: str, tokenizer: str | None) -> dict[str, Any]:
        """`origin` is the proxy's, and `tokenizer` a path in the job."""
        shared = {
            "ide": "unknown",
            "fim": options.fim.model_dump(),
            "context_window": options.context_window,
            "tokens_to_clear": options.tokens_to_clear,
            "tls_skip_verify_insecure": False,
            "tokenizer_config": {"path": tokenizer} if tokenizer else None,
            "api_token": None,
        }
        if self.snake_case:
            # It insists on these four, and has no room for others. The proxy sends the configured ones instead.
            unused = {"max_new_tokens": 1, "temperature": 1, "do_sample": False, "top_p": 1}
            return shared | {"model": f"{origin}/generate", "request_params": unused}
        backend = "tgi" if self.needs_translation(options) else options.backend
        shared |= {"model": options.model, "backend": backend, "url": origin, "request_body": request_body(options)}
        return {re.sub(r"_(.)", lambda match: match[1].upper(), key): value for key, value in shared.items()}
