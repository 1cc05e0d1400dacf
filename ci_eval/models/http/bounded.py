"""All that a request may hold whose cost its size and its limit bound. What is not named here is not trusted."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ci_eval.models.http.wires import COPIES, LIMITS
from ci_eval.models.pricing.prices import TIER_FACTORS

# A field's rule is None for any value, a set of the values that it may have, or the rules of its own fields. A rule
# holds for each element of a list.
Rule = frozenset[str] | Mapping[str, Any] | None


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _any_value(text: str) -> dict[str, Rule]:
    return dict.fromkeys(text.split())


CACHE_CONTROL: Rule = {"type": _names("ephemeral"), "ttl": _names("5m 1h"), "scope": None}

# The vendors' own, then those of vLLM, llama.cpp, Ollama, TGI, Mistral and OpenRouter.
_SAMPLING = _any_value(
    """
    temperature top_p top_k seed stop stop_sequences frequency_penalty presence_penalty logit_bias logprobs top_logprobs
    min_p top_a typical_p repetition_penalty repeat_penalty repeat_last_n length_penalty min_tokens ignore_eos
    stop_token_ids skip_special_tokens include_stop_str_in_output truncate_prompt_tokens mirostat mirostat_tau
    mirostat_eta dry_multiplier dry_base dry_allowed_length dry_penalty_last_n xtc_probability xtc_threshold samplers
    n_probs n_keep n_indent cache_prompt t_max_predict_ms num_ctx num_keep do_sample return_full_text details
    decoder_input_details truncate watermark use_cache wait_for_model random_seed grammar json_schema
    """
) | dict.fromkeys((*LIMITS, *COPIES))

FIELDS: dict[str, Rule] = {
    **_SAMPLING,
    # What the model reads, and the form of its answer.
    **_any_value(
        """
        model messages input system instructions prompt suffix inputs input_prefix input_suffix input_extra input_type
        tools functions tool_choice function_call parallel_tool_calls max_tool_calls prediction response_format
        verbosity reasoning_effort include echo stream stream_options truncation dimensions encoding_format
        chat_template_kwargs enable_thinking guided_json guided_regex guided_choice guided_grammar structured_outputs
        add_generation_prompt continue_final_message raw template format keep_alive think include_reasoning
        reasoning_format
        """
    ),
    # Labels and bookkeeping. OpenRouter states what the upstream that `provider` chose has charged.
    **_any_value(
        """
        user metadata client_metadata safety_identifier store prompt_cache_key prompt_cache_retention diagnostics
        server_timeout_minutes provider transforms usage
        """
    ),
    **{key: frozenset(factors) for key, factors in TIER_FACTORS.items()},
    "parameters": _SAMPLING,
    "options": _SAMPLING,
    "modalities": _names("text"),
    "text": _any_value("format verbosity"),
    "output_config": _any_value("effort format task_budget"),
    "output_format": None,
    "thinking": {"type": _names("enabled disabled adaptive between_tools")}
    | _any_value("budget_tokens display block_binding"),
    "reasoning": {"mode": _names("standard")}
    | _any_value("effort summary generate_summary context max_tokens enabled exclude"),
    "cache_control": CACHE_CONTROL,
    "prompt_cache_options": {"ttl": _names("30m 12h")} | _any_value("mode prewarm comparison_response_id"),
    # Clearing shortens the input. Compaction is a further call, which no limit covers.
    "context_management": {
        "edits": {"type": _names("clear_tool_uses_20250919 clear_thinking_20251015")}
        | _any_value("keep trigger clear_at_least clear_tool_inputs exclude_tools")
    },
    "thread": {"type": _names("create")},
}

MESSAGE_FIELDS = _names(
    """
    type role content name id status phase tool_calls tool_call_id function_call refusal annotations parsed prefix
    reasoning reasoning_content reasoning_details thinking_blocks provider_specific_fields extra_content cache_control
    output_config clear_at
    """
)
# The items of a conversation and the parts of a message that are text.
ITEMS = _names(
    """
    message text input_text output_text refusal reasoning reasoning_text summary_text thinking redacted_thinking
    function_call function_call_output custom_tool_call custom_tool_call_output tool_use tool_result search_result
    local_shell_call local_shell_call_output shell_call shell_call_output apply_patch_call apply_patch_call_output
    tool_search_call tool_search_output tool_reference tool_addition tool_removal additional_tools configuration_update
    compaction
    """
)

# Tools that the caller runs. Their own fields only describe them.
TOOLS = re.compile(r"function|custom|namespace|local_shell|apply_patch|(?:bash|text_editor|memory)_\d+")
TOOL_FIELDS = _names(
    """
    type name description function custom parameters input_schema output_schema input_examples format strict tools async
    allowed_callers defer_loading eager_input_streaming cache_control max_characters environment execution
    """
)
TOOL_CHOICES = _names("auto any none required tool allowed_tools shell")

# They name the caller or its account, or turn on what only the body can ask for.
HEADERS = _names(
    """
    anthropic-beta anthropic-workspace-id openai-beta openai-organization openai-project
    x-openai-internal-codex-responses-lite x-openai-subagent
    """
)
