"""Checks the parameters and headers that a user gives a chat model, before any is sent."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher, get_close_matches

from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelSpec

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_SET_BY_US = {
    "model": "The id names the model.",
    "messages": "The benchmark's items are the messages.",
    "stream": "Answers are read whole.",
    "n": "Use --repeats for several answers to an item.",
    "base_url": "It is called api_base.",
    "max_retries": "benchledger makes and records each attempt itself.",
    "num_retries": "benchledger makes and records each attempt itself.",
}
# Those of OpenAI's API, then those that other servers add, then our own settings.
_USUAL_PARAMETERS = """
    frequency_penalty logit_bias logprobs max_completion_tokens max_tokens parallel_tool_calls
    presence_penalty reasoning reasoning_effort response_format seed stop temperature tool_choice
    tools top_logprobs top_p verbosity
    chat_template_kwargs extra_body min_p min_tokens reasoning_format repeat_penalty
    repetition_penalty top_a top_k
    api_base api_key_env extra_headers prompt system timeout
""".split()  # noqa: SIM905
_SIMILAR_PARAMETERS = ("chat_template_args",)  # Real, though two letters from a usual name.
_CAMEL_CASE_PROVIDERS = ("gemini/", "vertex_ai", "bedrock/", "oci/")
_MOST_SLIPS = 2


def check_chat_parameters(spec: ModelSpec) -> None:
    """Raise `InputError` for a parameter that benchledger sets itself, or that looks misspelt.

    Servers ignore names that they don't know, so a typing slip would silently change nothing. They
    also have parameters of their own: only a near miss of a usual name can be called wrong.
    """
    for name in spec.parameters:
        if name in _SET_BY_US:
            raise InputError(f"{spec.name} cannot have the parameter {name}. {_SET_BY_US[name]}")
        if meant := _misspelt_parameter(name, spec.id):
            raise InputError(
                f"{spec.name} has an unknown parameter, {name}. Did you mean {meant}? "
                "To send it as it is, put it under extra_body."
            )
    if not isinstance(spec.parameters.get("extra_body", {}), dict):
        raise InputError(f"extra_body of {spec.name} must be a mapping of names to values.")


def _misspelt_parameter(name: str, model_id: str) -> str | None:
    """The usual name that differs from this one by a letter or two, if there is one.

    A name with a word of its own, as `max_new_tokens` has, is some server's real parameter.
    """
    if model_id.startswith(_CAMEL_CASE_PROVIDERS):
        name = re.sub("(?<=[a-z])[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
    if name in _USUAL_PARAMETERS or name in _SIMILAR_PARAMETERS:
        return None
    written = name.lower().replace("-", "_")
    for usual in get_close_matches(written, _USUAL_PARAMETERS, cutoff=0.82):
        shared = SequenceMatcher(None, written, usual).get_matching_blocks()
        if max(len(written), len(usual)) - sum(run.size for run in shared) <= _MOST_SLIPS:
            return usual
    return None


def extra_headers(spec: ModelSpec) -> dict[str, str]:
    """Check and return the model's extra HTTP headers. Errors quote no value: it may be a key."""
    given = spec.parameters.get("extra_headers") or {}
    if not isinstance(given, dict):
        raise InputError(
            f'extra_headers of {spec.name} must be a mapping, such as {{"X-Team": "search"}}.'
        )
    return check_headers(given, spec.name)


def check_headers(given: Mapping[str, object], model: str) -> dict[str, str]:
    for name, value in given.items():
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
            raise InputError(f"{model} cannot send a header named {name!r}. Correct its name.")
        if type(value) not in (str, int, float) or not re.fullmatch("[ -~]*", str(value)):
            raise InputError(
                f"The header {name} of {model} must be one line of ASCII text. Correct it, or "
                "the environment variable that it reads."
            )
    return {name: str(value).strip() for name, value in given.items()}
