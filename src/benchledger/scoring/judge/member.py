"""One judge of a panel: what identifies it, how it is reached, and getting its verdict."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from benchledger.domain.errors import InputError
from benchledger.domain.hashing import drop_empty
from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits, ModelAccess, ModelSpec
from benchledger.llm.base import CallError, Model
from benchledger.llm.keys import refuse_model_keys
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model, is_function
from benchledger.scoring.base import Ask, ScoringError
from benchledger.scoring.judge.prompt import REMINDER
from benchledger.scoring.judge.verdicts import SCHEMA, InvalidVerdictError, Verdict, read_verdict

_TRIES = 3
_VERSIONED = {"id", "parameters", "system", "prompt", "revision"}


@dataclass(frozen=True)
class Member:
    spec: ModelSpec
    manners: CallLimits
    structured: bool
    """Whether the provider is asked to enforce the verdict's schema."""

    @classmethod
    def restored(cls, identity: dict[str, Any], access: dict[str, Any], folder: Path) -> Self:
        spec = ModelSpec(
            name=identity["id"],
            access=ModelAccess(**access.get("model", {}), folder=str(folder)),
            **{key: value for key, value in identity.items() if key in _VERSIONED},
        )
        return cls(spec, CallLimits(**access.get("manners", {})), identity.get("structured", True))

    @cached_property
    def model(self) -> Model:
        return build_model(self.spec)

    def identity(self) -> dict[str, Any]:
        """Only code and weights are loaded for this, so a version is known without a key."""
        refuse_model_keys(self.spec)
        has_files = self.spec.id.startswith("local/") or is_function(self.spec.id)
        return drop_empty(
            self.spec.model_dump(mode="json", include=_VERSIONED)
            | {"version": self.model.version.hash() if has_files else None}
        ) | ({} if self.structured else {"structured": False})

    def access(self) -> dict[str, Any]:
        reach = self.spec.access.model_dump(mode="json", exclude={"folder"}, exclude_defaults=True)
        return {"model": reach, "manners": self.manners.model_dump(exclude_defaults=True)}

    async def verdict(self, prompt: str, material: str, ask: Ask) -> Verdict:
        """Raises `ScoringError`. At temperature 0 only a changed prompt gets another reply."""
        problem = ""
        for _ in range(_TRIES):
            text = prompt + (REMINDER.format(problem=problem) if problem else "")
            request = self.framing.request(Item(id="verdict", input=text))
            if self.structured:
                request = request.model_copy(update={"reply_schema": SCHEMA})
            try:
                return read_verdict(await ask(self.model, request), material)
            except InvalidVerdictError as error:
                problem = str(error)
            except CallError as error:
                raise ScoringError(self._unanswered(error)) from error
        advice = " Raise the judge's max_tokens." if "cut off" in problem else ""
        raise ScoringError(
            f"The judge {self.spec.id} gave no valid verdict in {_TRIES} replies. "
            f"Of the last: {problem}.{advice}"
        )

    @cached_property
    def framing(self) -> PromptBuilder:
        return PromptBuilder(None, self.spec)

    def _unanswered(self, error: CallError) -> str:
        advice = (
            " If it takes no JSON schema or no temperature, set `structured: false` or "
            "`temperature: null` on the judge."
        )
        told = f"The judge {self.spec.id} gave no verdict. {error}"
        return told + advice if error.kind == "rejected" else told


def check_panel(members: list[Member], panel: str) -> None:
    ids = [member.spec.id for member in members]
    if len(set(ids)) < len(ids):
        raise InputError("A panel needs judges with different ids. Name each model once.")
    if panel == "tiebreak" and len(ids) != 3:
        raise InputError(
            f"`panel: tiebreak` takes three judges, not {len(ids)}: two, and one to decide."
        )
    if len(ids) % 2 == 0:
        raise InputError(f"A panel of {len(ids)} judges can tie. Name an odd number of them.")
