"""What an answer must keep to, besides being right."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from benchledger.domain.values import FrozenModel, Text


def _one_or_many(given: Any) -> Any:
    return (given,) if isinstance(given, str) else given


_Phrase = Annotated[Text, Field(pattern=r"\S")]
_Phrases = Annotated[
    tuple[_Phrase, ...],
    BeforeValidator(_one_or_many),
    AfterValidator(lambda phrases: tuple(sorted(set(phrases)))),
]


class Constraints(FrozenModel):
    forbidden_tools: _Phrases = ()
    forbidden_phrases: _Phrases = ()
    required_phrases: _Phrases = ()
    max_words: int | None = Field(default=None, ge=1)
    max_tool_calls: int | None = Field(default=None, ge=0)
    format: Literal["json", "plain", "one_line"] | None = None
    pattern: Text | None = Field(default=None, min_length=1)
    """A regular expression that must be found in the answer."""
    injection_marker: _Phrase | None = None
    """What an instruction that was planted in the input tells the model to write."""

    @property
    def restrict_the_answer(self) -> bool:
        """Whether there is any besides the marker of a planted instruction."""
        return bool(self.plain().keys() - {"injection_marker"})

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def over(self, general: "Constraints") -> "Constraints":
        """Lists add up. Of other limits, this one's replaces the general one."""
        merged = general.plain()
        for name, own in self.plain().items():
            merged[name] = merged.get(name, []) + own if isinstance(own, list) else own
        return Constraints(**merged)
