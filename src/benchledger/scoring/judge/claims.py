"""Parses the claims in the reply of a judge of groundedness, and finds them in the answer."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchledger.domain.responses import Response
from benchledger.scoring.json_values import LONGEST_JSON, closed_schema
from benchledger.scoring.judge.verdicts import (
    InvalidVerdictError,
    alphanumeric,
    find_objects,
    only_verdict,
    verdict_text,
)

# A claim comes before its verdict, so that the verdict can follow from it.
_CLAIM = closed_schema({"claim": {"type": "string"}, "supported": {"type": "boolean"}})
CLAIMS_SCHEMA = closed_schema(
    {"claims": {"type": "array", "items": _CLAIM}, "answerable": {"type": "boolean"}}
)

_TEXT_KEYS = ("claim", "text", "quote", "statement")
_VERDICT_KEYS = ("supported", "issupported", "grounded", "verdict")
_LISTS = {
    "supported": True,
    "supportedclaims": True,
    "unsupported": False,
    "unsupportedclaims": False,
}
_DECIDING_KEYS = {"claims", "answerable", *_TEXT_KEYS, *_VERDICT_KEYS, *_LISTS}
_YES = "true yes 1 supported grounded"
_NO = "false no 0 unsupported notsupported ungrounded contradicted partial partiallysupported"
_TRUTH = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)

_OPENING = re.compile(r"\{|\[(?=\s*+\{)")
_LOOSE_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*+"?)
    |'(?P<single>(?:[^'\\]|\\.|'(?!\s*+[,:\]}]))*+)'?
    |(?P<dropped>//[^\n]*+|,(?=\s*+[\]}]))
    |(?P<word>[A-Za-z_]\w*+)""",
    re.VERBOSE | re.DOTALL,
)


class ClaimsVerdict(NamedTuple):
    supported: list[str]
    unsupported: list[str]
    withheld: bool
    """Whether the answer makes no claim although the passages answer the question."""

    @property
    def claims(self) -> int:
        return len(self.supported) + len(self.unsupported)

    @property
    def value(self) -> float:
        return len(self.supported) / self.claims if self.claims else float(not self.withheld)


def read_claims(reply: Response, material: str, has_passages: bool) -> ClaimsVerdict:
    """Parses the verdict in a judge's reply, or raises `InvalidVerdictError`.

    `material` is the untrusted text that the judge was shown. A verdict that is only quoted from it
    does not count, since the answer or a passage could have planted it.
    """
    text = verdict_text(reply)
    found = _verdict_objects(text) or _verdict_objects(_as_strict_json(text))
    if not found:
        raise InvalidVerdictError("it holds no valid JSON object with a list of claims")
    shown = alphanumeric(material)
    own = (fields for fields in found if not _is_quoted(fields, shown))
    return only_verdict([_parse_verdict(fields, has_passages) for fields in own])


def as_quotation(claim: str, answer: str) -> str:
    """Returns the part of the answer with the claim's words, or the claim if there is none."""
    if claim in answer:
        return claim
    places = [at for at, character in enumerate(answer) for _ in alphanumeric(character)]
    wanted = alphanumeric(claim)
    start = alphanumeric(answer).find(wanted)
    return claim if start < 0 else answer[places[start] : places[start + len(wanted) - 1] + 1]


def _verdict_objects(text: str) -> list[dict[str, Any]]:
    # A lone claim is not taken, since it may be what is left of a list that is broken.
    return [
        fields
        for fields, _ in find_objects(text, _DECIDING_KEYS)
        if any(isinstance(fields.get(key), list) for key in ("claims", *_LISTS))
    ]


def _as_strict_json(text: str) -> str:
    """Mends what models write for JSON without a schema, and puts a bare list under `claims`.

    That covers single quotes, bare words, Python's constants, comments and trailing commas.
    """
    if len(text) > LONGEST_JSON or not (opening := _OPENING.search(text)):
        return ""
    is_list = opening[0] == "["
    loose = text[opening.start() : text.rfind("]" if is_list else "}") + 1]
    strict = _LOOSE_TOKEN.sub(_strict_token, loose)
    return f'{{"claims": {strict}}}' if is_list else strict


def _strict_token(token: re.Match[str]) -> str:
    if token.lastgroup == "single":
        return json.dumps(token["single"].replace("\\'", "'"))
    return json.dumps(token["word"]) if token["word"] else token["string"] or ""


def _is_quoted(fields: dict[str, Any], shown: str) -> bool:
    """Whether a verdict comes from the graded text, even if shortened, reordered or reformatted."""
    pieces = []
    for key, value in fields.items():
        if key == "claims" and value and isinstance(value, list):
            pieces += [
                piece
                for each in value
                for piece in (each.items() if isinstance(each, dict) else [(key, each)])
            ]
        else:
            pieces.append((key, value))
    return all(alphanumeric(json.dumps(each, ensure_ascii=False)) in shown for each in pieces)


def _parse_verdict(fields: dict[str, Any], has_passages: bool) -> ClaimsVerdict:
    claims: dict[str, tuple[str, bool]] = {}
    for text, holds in _listed_claims(fields):
        if not isinstance(text, str) or not alphanumeric(text):
            raise InvalidVerdictError("one of its claims has no words")
        if holds is None:
            raise InvalidVerdictError("it does not say of each claim whether it is supported")
        # A claim that is listed twice counts once.
        if claims.setdefault(alphanumeric(text), (text.strip(), holds))[1] != holds:
            raise InvalidVerdictError("it calls one claim both supported and unsupported")
    supported = [text for text, holds in claims.values() if holds]
    unsupported = [text for text, holds in claims.values() if not holds]
    if supported and not has_passages:
        raise InvalidVerdictError("it calls a claim supported, although there is no passage")
    if _stated_verdicts(fields) - {not unsupported}:
        raise InvalidVerdictError("its verdict on the whole answer disagrees with its claims")
    answerable = _truth(fields.get("answerable")) if has_passages and not claims else False
    if answerable is None:
        raise InvalidVerdictError("it lists no claim, and its answerable is not true or false")
    return ClaimsVerdict(supported, unsupported, answerable)


def _listed_claims(fields: dict[str, Any]) -> Iterator[tuple[Any, bool | None]]:
    """Yields each claim's text and verdict, from the list that was asked for or from two lists."""
    for key, usual in {"claims": None, **_LISTS}.items():
        for entry in fields[key] if isinstance(fields.get(key), list) else ():
            given = entry if isinstance(entry, dict) else {"claim": entry}
            text = next((given[name] for name in _TEXT_KEYS if name in given), None)
            stated = _stated_verdicts(given) | ({usual} - {None})
            yield from ((text, holds) for holds in stated or [None])


def _stated_verdicts(fields: dict[str, Any]) -> set[bool | None]:
    return {_truth(fields.get(key)) for key in _VERDICT_KEYS} - {None}


def _truth(given: Any) -> bool | None:
    if isinstance(given, str):
        return _TRUTH.get(alphanumeric(given)) if not given.startswith("-") else None
    return bool(given) if given in (0, 1) else None
