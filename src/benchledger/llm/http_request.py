"""Renders the URL, headers and body of an `http` model's request.

Only the user's settings are read as templates or searched for `${NAME}`. An item's text and a
secret's value are put in afterwards, so neither can bring in the other.
"""

import json
import re
from collections.abc import Callable, Collection
from itertools import count
from secrets import token_hex
from typing import Any, NamedTuple
from urllib.parse import quote

from yarl import URL

from benchledger.domain.errors import InputError
from benchledger.domain.keys import REFERENCE
from benchledger.domain.models import ModelSpec, split_url
from benchledger.domain.responses import Request
from benchledger.llm.base import CallError
from benchledger.llm.chat import INSTRUCTIONS, chat_fields, split_question
from benchledger.llm.chat_prompts import has_examples
from benchledger.llm.keys import expand_variables, named_key, sanitize_message
from benchledger.llm.notices import warn
from benchledger.llm.parameters import check_headers
from benchledger.llm.prompts import JinjaTemplate, missing_variable
from benchledger.llm.settings import HTTP_PARAMETERS

_BUILT_IN = frozenset({"input", "messages", "system", "tools"})
_EXPRESSION = re.compile(r"(\{\{.*?\}\})", re.DOTALL)
_ONE_EXPRESSION = re.compile(r"\{\{-?((?:(?!\{\{|\}\}).)+?)-?\}\}", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_KEPT_IN_A_URL = "%/?:@!$&'()*+,;=[]"

_Values = dict[str, Any]
_Render = Callable[[_Values], Any]


class HttpRequest(NamedTuple):
    url: URL
    headers: dict[str, str]
    body: bytes | None


class RequestTemplate:
    """Builds a model's requests. Making one raises `InputError` for a mistake in the settings."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._names: set[str] = set()
        self._warned: set[str] = set()
        self._owner = f"The model {spec.name}"
        given: dict[str, Any] = spec.parameters
        own = {name: value for name, value in given.items() if name not in HTTP_PARAMETERS}
        self._parameters = expand_variables(own, self._owner)
        address, rest = split_url(self._expand(spec.access.address or ""))
        self.address = self._checked_address(address)
        """The scheme, host and port, which no item can change."""
        self._path = self._compile_path(rest, given.get("path", ""))
        self.has_item_in_path = bool(self._names - self._parameters.keys())
        self._headers = self._compile_headers()
        self._body = self._compile(given["body"], "body") if "body" in given else None
        self._check_use()
        if spec.variables is not None:
            self._require(spec.variables)

    def render(self, request: Request) -> HttpRequest:
        """Raises `CallError` if this request cannot be sent."""
        try:
            self._require(request.variables)
        except InputError as error:
            raise CallError("rejected", str(error), fatal=True) from None
        self._check_unsent(request)
        system, question = split_question(request.messages)
        values: _Values = request.variables | self._parameters | {"tools": []}
        values |= chat_fields(request)
        values |= {"input": question or "", "system": system}
        try:
            path = "".join(part(values) for part in self._path)
            headers = {name: part(values).strip() for name, part in self._headers.items()}
            body = self._body and json.dumps(self._body(values), allow_nan=False).encode()
        except (InputError, ValueError) as error:
            raise CallError("rejected", sanitize_message(str(error))) from None
        for name in (name for name, value in headers.items() if _CONTROL.search(value)):
            raise CallError(
                "rejected",
                f"The header {name} of {self._spec.name} cannot hold this item's value, which has "
                "a line break or a control character. Send the value in the body.",
            )
        url = URL(f"{self.address}/{path.removeprefix('/')}", encoded=True)
        return HttpRequest(url, headers, body)

    def _expand(self, text: str) -> str:
        return str(expand_variables({"": text}, self._owner)[""])

    def _checked_address(self, address: str) -> str:
        try:
            url = URL(address)
            if url.scheme in ("http", "https") and url.host and "@" not in address and url.port:
                return str(url.origin())
        except ValueError:
            pass
        raise InputError(
            f"The url of {self._spec.name} must begin like http://127.0.0.1:8000, with no login, "
            "once its environment variables are filled in. Correct it."
        )

    def _compile_path(self, start: str, written: str) -> list[_Render]:
        """`start` is the part of the path that came with the address, from a variable."""
        parts = [_constant(quote(start.rstrip("/") if written else start, safe=_KEPT_IN_A_URL))]
        for number, part in enumerate(_EXPRESSION.split(written)):
            if number % 2:
                parts.append(_percent_encoded(self._compile_text(part, "url")))
                continue
            if "{{" in part or "{%" in part:
                raise InputError(f"The url of {self._spec.name} can only hold {{{{ NAME }}}}.")
            texts = _with_secrets(part, lambda each: quote(self._expand(each), safe=""))
            parts.append(_constant(quote(texts, safe=_KEPT_IN_A_URL)))
        return parts

    def _compile_headers(self) -> dict[str, _Render]:
        spec, usual = self._spec, {}
        if "body" in spec.parameters:
            usual["content-type"] = _constant("application/json")
        if key := named_key(spec):
            usual["authorization"] = _constant(f"Bearer {key}")
        written = dict(spec.access.headers)
        check_headers(expand_variables(dict(written), self._owner), spec.name)
        return usual | {
            name.lower(): self._compile_text(value, f"header {name}")
            for name, value in written.items()
        }

    def _compile(self, value: Any, place: str) -> _Render:
        if isinstance(value, dict):
            fields = {name: self._compile(each, f"{place}.{name}") for name, each in value.items()}
            return lambda values: {name: field(values) for name, field in fields.items()}
        if isinstance(value, list):
            elements = [self._compile(each, f"{place}[{n}]") for n, each in enumerate(value)]
            return lambda values: [element(values) for element in elements]
        if not isinstance(value, str):
            return _constant(value)
        whole = _ONE_EXPRESSION.fullmatch(value)
        as_text = self._compile_text(value, place)
        if not whole or REFERENCE.search(value):
            return as_text
        if (name := whole[1].strip()).isidentifier() and name in self._names:
            return lambda values: values[name]
        as_json = self._compile_text(f"{{{{ ({whole[1]}) | tojson }}}}", place)
        return lambda values: json.loads(as_json(values))

    def _compile_text(self, text: str, place: str) -> Callable[[_Values], str]:
        if "{{" not in text and "{%" not in text:
            return _constant(self._expand(text))
        # While the template is rendered, a mark that no item can know stands for each secret.
        secrets: dict[str, str] = {}
        prefix, numbers = token_hex(16), count()

        def mark(reference: str) -> str:
            secrets[name := f"{prefix}-{next(numbers)}-"] = self._expand(reference)
            return name

        # Jinja drops one final line break.
        source = _with_secrets(text, mark) + "\n"
        template = JinjaTemplate(source, f"The {place} of {self._spec.name}")
        self._names |= template.names

        def render(values: _Values) -> str:
            rendered = template.render(values)
            for name, secret in secrets.items():
                rendered = rendered.replace(name, secret)
            return rendered

        return render

    def _check_use(self) -> None:
        """Refuse a request that would leave out the question, or one of the model's settings."""
        spec, names = self._spec, self._names
        if not names - {"system", "tools", *self._parameters}:
            raise InputError(
                f"The request of {spec.name} never shows the question. Put it into the body, as in "
                'body: {query: "{{ input }}"}'
            )
        needs = {name: (name, {name}) for name in self._parameters}
        if spec.system:
            needs["system prompt"] = "system", {"system", "messages"}
        if spec.prompt and has_examples(spec.prompt):
            needs["prompt's messages"] = "messages", {"messages"}
        elif spec.prompt:
            needs["prompt"] = "input", {"input", "messages"}
        for setting, (name, senders) in needs.items():
            if not names & senders:
                raise InputError(
                    f'The request of {spec.name} leaves out its {setting}. Put "{{{{ {name} }}}}" '
                    "into the body, or remove the setting."
                )

    def _require(self, variables: Collection[str]) -> None:
        title, own = f"The request of {self._spec.name}", _BUILT_IN | self._parameters.keys()
        for name in sorted(self._names - own - set(variables)):
            raise missing_variable(title, name, {*own, *variables})
        for name in sorted(self._names & own & set(variables) - {"input"}):
            raise InputError(
                f"{title} uses {{{{ {name} }}}}, which could be its own {name} or the benchmark's "
                "variable. Rename that column."
            )

    def _check_unsent(self, request: Request) -> None:
        """Warn, once for each kind, of what the item holds and the request has no place for."""
        name, roles = self._spec.name, [message.role for message in request.messages]
        has_all = "messages" in self._names
        if not has_all and "tool" in roles:
            advice = 'Put "{{ messages }}" into its body.'
            raise CallError("rejected", f"{name} cannot see its tools' results. {advice}")
        turns = sum(role not in INSTRUCTIONS for role in roles)
        held = {
            "tools": request.tools,
            "system": not has_all and 0 < turns < len(roles),
            "messages": turns > 1,
        }
        for part in {part for part in held if held[part]} - self._names - self._warned:
            self._warned.add(part)
            what = {"system": "system message", "messages": "earlier messages"}.get(part, part)
            warn(f"{name} is not sent the items' {what}, as its body has no {{{{ {part} }}}}.")


def _constant(value: Any) -> _Render:
    return lambda _: value


def _with_secrets(text: str, replace: Callable[[str], str]) -> str:
    return REFERENCE.sub(lambda reference: replace(reference[0]), text)


def _percent_encoded(render: Callable[[_Values], str]) -> _Render:
    def encoded(values: _Values) -> str:
        text = quote(render(values), safe="")
        return text if text.strip(".") else text.replace(".", "%2E")  # `..` would leave the path.

    return encoded
