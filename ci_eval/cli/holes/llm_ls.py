"""The model of a testbed run: llm-ls, with the settings of testbed's file and flags."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ci_eval.cli.holes.targets import ChosenRepositories
from ci_eval.cli.terminal import say
from ci_eval.errors import ConfigError
from ci_eval.suites.holes.testbed import TestbedFile

TOKEN_VARIABLE = "CI_EVAL_API_TOKEN"
_TOKENIZER_VARIABLE = "CI_EVAL_TOKENIZER_TOKEN"


def llm_ls_model(
    testbed: TestbedFile,
    targets: ChosenRepositories,
    flags: Mapping[str, Any],
    token: str | None,
    environ: Mapping[str, str],
) -> tuple[dict[str, Any], dict[str, str]]:
    """An entry of `models`, and the environment in which it finds its keys."""
    model = {"provider": "llm-ls", **testbed.request, **{key: value for key, value in flags.items() if value}}
    if "url" not in model and not str(model.get("model")).startswith(("http://", "https://")):
        raise ConfigError(
            f"{testbed.root.file} has no `url`, and testbed's default, api-inference.huggingface.co, is retired; "
            "give your server with --url, and its kind with --backend"
        )
    if token:
        say(f"Other users of this machine can see --api-token; set {TOKEN_VARIABLE} instead.", error=True)
    # The saved token is for Hugging Face, so it does not follow --url to another server.
    saved = _saved_token(environ)
    keys = {TOKEN_VARIABLE: token or environ.get(TOKEN_VARIABLE) or ("" if flags.get("url") else saved)}
    if keys[TOKEN_VARIABLE]:
        model["api_key_env"] = TOKEN_VARIABLE
    if isinstance(tokenizer := model.get("tokenizer_config"), dict):
        if isinstance(tokenizer.get("path"), str):
            tokenizer["path"] = targets.relative(Path(tokenizer["path"]))
        elif "repository" in tokenizer and (key := testbed.root.at("tokenizer_config", "api_token").value or saved):
            keys[_TOKENIZER_VARIABLE], tokenizer["api_key_env"] = str(key), _TOKENIZER_VARIABLE
    return model, {**environ, **keys}


def _saved_token(environ: Mapping[str, str]) -> str:
    path = Path(environ.get("HOME", "/"), ".cache", "huggingface", "token")
    return path.read_text().strip() if path.is_file() else ""
