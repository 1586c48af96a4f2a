"""Sets the environment variables by which libraries are configured.

Importing benchledger sets none. The command sets them all, since its process is its own, and in a
user's process a library's variables are set just before benchledger loads that library.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

Library = Literal["great_expectations", "huggingface", "litellm", "mlflow", "prefect", "streamlit"]

NO_TELEMETRY: dict[Library, dict[str, str]] = {
    "great_expectations": {"GX_ANALYTICS_ENABLED": "false"},
    "huggingface": {"HF_HUB_DISABLE_TELEMETRY": "1"},
    "litellm": {
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MODE": "PRODUCTION",  # Otherwise importing LiteLLM loads any .env file it finds.
    },
    "mlflow": {
        "DO_NOT_TRACK": "true",  # MLflow ignores "1".
        "MLFLOW_DISABLE_AGENT_HINT": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
    },
    "prefect": {"DO_NOT_TRACK": "true", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"},
    "streamlit": {"STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false"},
}


def silence_telemetry(*libraries: Library) -> None:
    """Keep these libraries, or all if none is named, from calling home. A user's own values stand.

    The variables stay set, because libraries read them late and child processes need them too.
    """
    for library in libraries or NO_TELEMETRY:
        for name, value in NO_TELEMETRY[library].items():
            os.environ.setdefault(name, value)


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables within this block. None unsets one."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


def environment_defaults(defaults: Mapping[str, str]) -> AbstractContextManager[None]:
    """As `environment`, but a user's own values stand."""
    return environment({name: value for name, value in defaults.items() if name not in os.environ})
