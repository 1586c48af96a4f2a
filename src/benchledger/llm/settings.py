"""A model's settings as a user writes them, for a model under test or for a judge."""

from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from benchledger.domain.errors import InputError
from benchledger.domain.models import HTTP, CallLimits, Price, split_url
from benchledger.domain.values import FrozenModel, Json, JsonObject, Name, validate_as

HTTP_PARAMETERS = ("method", "path", "headers", "body", "reply")
"""The parameters of an `http` model's version that describe its request and its reply."""


class FromFile(FrozenModel):
    file: str


class PromptMessage(FrozenModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | FromFile

    @field_validator("content", mode="before")
    @classmethod
    def _number_as_text(cls, given: Any) -> Any:
        if isinstance(given, bool | float):  # YAML has lost how `no` or `1.10` was written.
            raise ValueError("put it in quotes")
        return str(given) if isinstance(given, int) else given


def read_messages(given: list[Any], where: str) -> list[PromptMessage]:
    """Validate a prompt's chat messages. Raises `InputError`, with `where` in front."""
    messages = [
        validate_as(PromptMessage, each, f"{where}message {number}")
        for number, each in enumerate(given, 1)
    ]
    if not any(message.role == "user" for message in messages):
        raise InputError(f"{where}no message has `role: user`. Add one with {{{{ input }}}}.")
    return messages


class ReplySettings(FrozenModel):
    """Where an `http` model's reply has each thing, as JMESPath. A bare string is the text's."""

    text: str | None = None
    passages: str | None = None
    data: str | None = None
    tool_calls: str | None = None
    input_tokens: str | None = None
    output_tokens: str | None = None
    cost: str | None = None
    served_model: str | None = None
    done: str | None = None
    """What only the last event of a stream has."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthands(cls, given: Any) -> Any:
        if isinstance(given, dict) and "cost" not in given:
            return {"cost" if name == "cost_usd" else name: path for name, path in given.items()}
        return {"text": given} if isinstance(given, str) else given


class Sampling(FrozenModel):
    """The usual request parameters, which may stand directly on a model."""

    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, ge=0, le=1)
    top_k: int | None = None
    max_tokens: int | None = Field(default=None, gt=0)
    max_completion_tokens: int | None = Field(default=None, gt=0)
    seed: int | None = None
    stop: str | list[str] | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    reasoning_effort: str | None = None


class ModelSettings(Sampling, CallLimits):
    """A model's entry in the project file. A bare string stands for its id."""

    id: Name
    parameters: JsonObject = Field(default_factory=dict)
    system: str | FromFile | None = None
    prompt: str | FromFile | list[PromptMessage] | None = None
    revision: str | None = Field(default=None, coerce_numbers_to_str=True)
    sources: list[str] = Field(default_factory=list)
    api_base: str | None = None
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")
    timeout: float = Field(default=600, gt=0)
    """A reasoning model can think for minutes, and its id does not always show that it is one."""
    price: Price | None = None
    baseline: Name | None = None
    url: str | None = None
    method: Literal["GET", "POST", "PUT", "PATCH"] | None = None
    headers: JsonObject = Field(default_factory=dict)
    body: Json = None
    reply: ReplySettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _id_alone(cls, given: Any) -> Any:
        return {"id": given} if isinstance(given, str) else given

    @field_validator("prompt", mode="before")
    @classmethod
    def _check_messages(cls, given: Any) -> Any:
        """A union's own error would only say that a list is not a string."""
        try:
            return read_messages(given, "") if isinstance(given, list) else given
        except InputError as error:
            raise ValueError(str(error)) from None

    @field_validator("method", mode="before")
    @classmethod
    def _in_capitals(cls, given: Any) -> Any:
        return given.upper() if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_http(self) -> Self:
        if not self.id:  # These are the settings that a panel's judges share.
            return self
        if self.id.startswith(("http://", "https://")):
            raise ValueError("for a service, write `id: http`, and give its address as url")
        if self.id != HTTP:
            for name in ("url", "method", "headers", "body", "reply"):
                if getattr(self, name):
                    raise ValueError(
                        f"{name} is for a model with `id: http`. Others have api_base, and "
                        "extra_headers and extra_body under parameters"
                    )
            return self
        if not self.url:
            raise ValueError("an http model needs a url, such as http://127.0.0.1:8000/ask")
        address = split_url(self.url)[0]
        if "{{" in address or "{%" in address:
            raise ValueError("a template can stand in the url's path or query, but not in its host")
        if "@" in address:
            raise ValueError("the url is stored, so give a login in headers, through ${NAME}")
        if not address.lower().startswith(("http://", "https://", "${")):
            raise ValueError("the url must begin with http:// or https://")
        if isinstance(self.body, str) and not self.body.startswith("{{"):
            raise ValueError('write the body as keys with values, as in {query: "{{ input }}"}')
        for name in self.parameters.keys() & HTTP_PARAMETERS:
            raise ValueError(f"{name} cannot be a parameter of an http model. Rename it")
        for name, value in self.headers.items():
            if type(value) not in (str, int, float):
                raise ValueError(f"the header {name} must be text. Put it in quotes")
        return self

    def request_parameters(self) -> dict[str, JsonValue]:
        usual = self.model_dump(include=set(Sampling.model_fields), exclude_none=True)
        return usual | self.parameters | self._http_parameters()

    def _http_parameters(self) -> dict[str, JsonValue]:
        """Return the settings of an `http` model that can move a score, and so are in its version.

        The path and query are among them, since `/v2/ask?k=5` asks for something else than `/ask`,
        and so is a header that carries part of an item. The host and other headers give access.
        """
        if not self.url:
            return {}
        given: dict[str, JsonValue] = {
            "method": self.method or ("GET" if self.body is None else "POST"),
            "path": split_url(self.url)[1] or None,
            "headers": {k: v for k, v in self.headers.items() if "{{" in str(v)} or None,
            "body": self.body,
            "reply": (self.reply and self.reply.model_dump(exclude_none=True)) or None,
        }
        return {name: value for name, value in given.items() if value is not None}


class JudgeSettings(ModelSettings):
    """A judge's settings. Its temperature is 0 by default; `temperature: null` sends none."""

    structured: bool = True
    """Whether the provider is asked to enforce the verdict's JSON schema."""
