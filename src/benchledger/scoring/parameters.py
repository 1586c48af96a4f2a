"""Decides which values a user's scoring function is given, from the parameters that it names."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.items import Item
from benchledger.domain.responses import Passage, Response
from benchledger.llm.replies import without_lead_in
from benchledger.scoring.base import RESULTS, ScoringError, question, targets
from benchledger.scoring.custom_code import tags_in_source
from benchledger.scoring.thinking import without_thinking


class PassageText(str):
    """A passage as a function gets it: a string, as libraries want, with its `id` and `text`."""

    id: str | None
    text: str | None

    @classmethod
    def of(cls, passage: Passage) -> "PassageText":
        given = cls(passage.text or "")
        given.id, given.text = passage.id, passage.text
        return given

    def __getitem__(self, key: Any) -> Any:
        """Also reads `passage["id"]` and `passage["text"]`, the form in which a model gives it."""
        return vars(self)[key] if isinstance(key, str) else super().__getitem__(key)


_Getter = Callable[[Item, Response], object]

_RESERVED: Mapping[str, _Getter] = {
    "answer": lambda _, response: response.text,
    "target": lambda item, _: next(iter(targets(item)), None),
    "targets": lambda item, _: targets(item),
    "input": lambda item, _: question(item),
    "item": lambda item, _: item.model_copy(deep=True),
    "response": lambda _, response: response,
}
"""The values that a function gets by naming them or by `**kwargs`. No argument has such a name."""

_ON_REQUEST: Mapping[str, _Getter] = {
    "passages": lambda _, response: (
        None if response.passages is None else list(map(PassageText.of, response.passages))
    ),
    "data": lambda _, response: deepcopy(response.data),
    "variables": lambda item, _: (
        item.without_rendered_question().variables | deepcopy(item.model_variables)
    ),
    "references": lambda item, _: deepcopy(item.references),
}
"""The values that it gets only by naming them, and only if its settings have no such argument."""

_OFFERED = {**_RESERVED, **_ON_REQUEST}

_SYNONYMS = {"output": "answer", "expected": "target"}
"""The names that scorers written for other tools have."""


def _is_declared(name: str, item: Item) -> bool:
    """Whether the benchmark lists columns for this parameter, if it is one for columns."""
    return bool({"variables": item.model_variables, "references": item.references}.get(name, True))


class Parameters:
    """The values that one function takes. Raises `InputError` if it could not be called."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        tags: str | None = None,
    ) -> None:
        if taken := arguments.keys() & _RESERVED.keys():
            raise InputError(
                f"The scorer {name} is given {format_list(taken)} by benchledger. Rename it."
            )
        signature = inspect.signature(function)
        every = signature.parameters.values()
        by_keyword = [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        named = {each.name for each in by_keyword} - arguments.keys()
        self._required = {each.name for each in by_keyword if each.default is each.empty}
        # In a function that needs neither, such a parameter is a setting and keeps its default.
        uses_synonyms = not self._required.isdisjoint(named & _SYNONYMS.keys())
        self._keywords = {
            ours: theirs
            for theirs, ours in _SYNONYMS.items()
            if uses_synonyms and theirs in named and ours not in named
        }
        self.named = named | self._keywords.keys()
        self._name, self._tags_named = name, tags_in_source(function) if tags is None else tags
        takes_all = any(each.kind is each.VAR_KEYWORD for each in every)
        if RESULTS in self.named & self._required:
            self.taken, offer = [RESULTS], f"{RESULTS} and nothing of a single answer"
        else:
            self.taken = [k for k in _OFFERED if k in self.named or (takes_all and k in _RESERVED)]
            offer = f"any of {', '.join(_OFFERED)} that it names"
        try:
            signature.bind(**self._by_keyword(dict.fromkeys(self.taken)), **arguments)
        except TypeError as error:
            raise InputError(
                f"The scorer {name} cannot be called: {error}. It is called by keyword, with "
                f"{offer}, and the arguments in its settings. Rename its parameters, as in "
                "`def score(answer, target)`. Other columns are in item.metadata."
            ) from None

    def keyword(self, name: str) -> str:
        """Returns the function's own name for a value."""
        return self._keywords.get(name, name)

    def _by_keyword(self, values: Mapping[str, object]) -> dict[str, object]:
        return {self.keyword(name): each for name, each in values.items()}

    def value(self, name: str, item: Item, response: Response) -> object:
        if name != "answer":
            return _OFFERED[name](item, response)
        # A tag such as <reasoning> is part of the answer if a target or the code names it.
        wanted = "\n".join([self._tags_named, *item.target])
        return without_lead_in(without_thinking(response.text, wanted)).rstrip()

    def for_answer(self, item: Item, response: Response) -> dict[str, object]:
        """Returns the keywords of one call. A parameter with nothing to get keeps its default."""
        values = {name: self.value(name, item, response) for name in self.taken}
        for name in [each for each in self.taken if each in _ON_REQUEST]:
            is_missing = values[name] is None
            if name not in self._required:
                if is_missing or not _is_declared(name, item):
                    del values[name]
            elif is_missing:
                raise ScoringError(
                    f"{self._name} takes {name}, and the response has none. Return `{name}` from "
                    "the model's function, or pick that out under `reply` of an http model. To "
                    f"score such answers too, give the parameter a default: {name}=None"
                )
        return self._by_keyword(values)
