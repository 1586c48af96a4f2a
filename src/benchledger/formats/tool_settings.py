"""What may be kept of another tool's configuration, which often holds keys."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from benchledger.domain.keys import MASK, has_key_shape, holds_key, is_key_name, mask_shapes
from benchledger.formats.cells import typed
from benchledger.formats.tables import name_key

# Only settings known to shape an answer are kept: a key can hide under any other name.
_SHAPING = frozenset(
    name_key(name)
    for name in """
    temperature top_p top_k min_p seed do_sample num_beams best_of num_choices logit_bias
    max_tokens max_completion_tokens max_output_tokens max_new_tokens max_gen_toks num_predict
    max_length num_ctx stop stop_seqs stop_sequences until frequency_penalty presence_penalty
    repetition_penalty repeat_penalty reasoning reasoning_effort reasoning_tokens effort thinking
    enable_thinking verbosity response_format response_schema tools tool_choice functions
    parallel_tool_calls instructions generation_config extra_body chat_template_kwargs
    revision dtype quantization load_in_4bit load_in_8bit peft delta gguf_file
    num_fewshot fewshot_seed fewshot_as_multiturn chat_template_sha
    """.split()  # noqa: SIM905
)
_ALSO_LEFT_OUT = re.compile("(headers|adtoken)$|^(auth|token)$")
"""The versions of imported models are hashed without these, whatever their values."""
_IN_URL = re.compile(r"(?<=://)[^/\s@]{1,500}@")
_QUERY = re.compile(r"(://[^\s?]{1,500})\?\S+")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")


def generation_settings(*configs: Mapping[str, Any] | None) -> dict[str, Any]:
    """Later configurations win."""
    kept = {
        name: value
        for config in configs
        for name, value in (config or {}).items()
        if name_key(name) in _SHAPING and value not in (None, [], {})
    }
    return dict(without_keys(kept))


def is_secret(name: str) -> bool:
    return is_key_name(name_key(name)) or bool(_ALSO_LEFT_OUT.search(name_key(name)))


def without_keys(value: Any) -> Any:
    """Also without Python's memory addresses, which would make each run a new version."""

    def cleaned(value: Any, name: str = "") -> Any:
        match value:
            case dict():
                return {k: cleaned(v, k) for k, v in value.items() if not is_secret(k)}
            case list():
                return [cleaned(inner, name) for inner in value]
            case str() if holds_key(name, value):
                return MASK
            case str():
                text = _ADDRESS.sub(">", _QUERY.sub(r"\1", _IN_URL.sub("", value)))
                return mask_shapes(text) if has_key_shape(text) else text
            case int() if abs(value) >= 2**53:
                return str(value)
        return value

    return cleaned(typed(value))


def masked(message: str, config: Any) -> str:
    """An error message without the keys of `config`, which a server may echo."""
    for key in sorted(_keys(typed(config)), key=len, reverse=True):
        message = message.replace(key, MASK)
    return message


def _keys(value: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _keys(inner, secret or is_secret(name))
    elif isinstance(value, list):
        for inner in value:
            yield from _keys(inner, secret)
    elif secret and isinstance(value, str):
        yield from (word for word in value.split() if len(word) >= 8)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(typed(value), ensure_ascii=False, sort_keys=True)
