"""A process that compiles and renders Jinja templates within limits of time and memory.

Jinja's sandbox lets a template compute without end, even while it is compiled, and no thread can
interrupt a step such as `9**(9**9)`. So a timer ends this whole process. Each line on standard
input is a request in JSON, and each line on standard output its reply.
"""

import json
import resource
import signal
import sys
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Environment, Template

MOST_SECONDS = 2.0
MOST_BYTES = 512 * 10**6


@cache
def environment() -> "Environment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    # What a model is shown must follow from what was hashed, so nothing here may be random.
    del sandbox.globals["lipsum"], sandbox.filters["random"]
    return sandbox


def _as_json(value: Any) -> Any:
    """Show a variable that is no text as its dataset would write it, and not as Python does."""
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else value


def evaluate(source: str, values: dict[str, Any] | None, longest: int) -> dict[str, Any]:
    """Render a template to at most `longest` characters, or list its variables if given no values.

    The reply has the key `text`, `names` or `error`.
    """
    from jinja2 import TemplateSyntaxError

    try:
        template, names = _compiled(
            source, any(type(v) is not str for v in (values or {}).values())
        )
        if values is None:
            return {"names": names}
        parts = []
        for part in template.generate(values):
            parts.append(part)
            if (longest := longest - len(part)) < 0:
                return {"error": "length"}
        return {"text": "".join(parts)}
    except TemplateSyntaxError as error:
        return {"error": "syntax", "cause": f"line {error.lineno}: {error.message}"}
    except (RecursionError, SyntaxError):
        return {"error": "depth"}
    except MemoryError:
        return {"error": "memory"}
    except Exception as error:  # A template can raise whatever Python can.
        return {"error": "other", "cause": str(error)[:300]}


@lru_cache(maxsize=64)
def _compiled(source: str, has_json: bool) -> tuple["Template", list[str]]:
    from jinja2 import meta

    names = meta.find_undeclared_variables(environment().parse(source))
    compiler = environment().overlay(finalize=_as_json) if has_json else environment()
    return compiler.from_string(source), sorted(names)


def _serve() -> None:
    environment()
    with suppress(ValueError, OSError):  # Only Linux enforces it.
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    for line in sys.stdin:
        seconds, *arguments = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        reply = evaluate(*arguments)
        left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply | {"seconds": left}), flush=True)


if __name__ == "__main__":
    _serve()
