"""`provider: llm-ls`: the language server that editors use for completion, run in a job behind the metering proxy."""

from ci_eval.models.providers.llm_ls.options import LlmLsOptions as OPTIONS
from ci_eval.models.providers.llm_ls.spec import load

__all__ = ["OPTIONS", "load"]
