"""Matches given values with expected ones, which an operator such as `$one_of` may widen."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import isclose
from typing import Any, TypeVar

from benchledger.domain.errors import suggestion
from benchledger.formats.tool_calls import ANY, ANY_ORDER, ONE_OF, OPTIONAL
from benchledger.scoring.base import shortened

MOST_PAIRED = 200

Expected = TypeVar("Expected")
Given = TypeVar("Given")


def unpaired(
    expected: Sequence[Expected], given: Sequence[Given], fits: Callable[[Expected, Given], bool]
) -> tuple[list[Expected], list[Given]]:
    """What a largest pairing leaves over on each side."""
    suited = [[n for n, each in enumerate(given) if fits(wanted, each)] for wanted in expected]
    pairs = _first_fits(suited)
    if _may_grow(pairs, suited):
        pairs = _largest_matching(suited, len(given))
    paired = set(pairs.values())
    lacking = [wanted for index, wanted in enumerate(expected) if index not in pairs]
    return lacking, [each for n, each in enumerate(given) if n not in paired]


def _first_fits(suited: list[list[int]]) -> dict[int, int]:
    """Each expected thing in turn takes the first given one that suits it and is still free."""
    owners: dict[int, int] = {}
    for index, choices in enumerate(suited):
        if (free := next((n for n in choices if n not in owners), None)) is not None:
            owners[free] = index
    return {index: n for n, index in owners.items()}


def _may_grow(pairs: dict[int, int], suited: list[list[int]]) -> bool:
    """Only if both sides have something left, and some choices overlap without being the same."""
    usable = {n for choices in suited for n in choices}
    overlap = sum(map(len, set(map(tuple, suited)))) > len(usable)
    return overlap and len(pairs) < min(len(usable), sum(map(bool, suited)))


def _largest_matching(suited: list[list[int]], given: int) -> dict[int, int]:
    # SciPy takes up to a second to load, and most answers never get here.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    graph = csr_array([[n in choices for n in range(given)] for choices in map(set, suited)])
    matched = maximum_bipartite_matching(graph, perm_type="column")
    return {index: int(n) for index, n in enumerate(matched) if n >= 0}


_OPERATORS = (ONE_OF, OPTIONAL, ANY_ORDER, ANY)
_BETWEEN_LETTERS = re.compile(r"(?<=[^\W\d])[-_](?=[^\W\d])")
# A space or comma between digits stays: "1,5" is not "15".
_SPACING = re.compile(r"(?<=\d)([\s,]+)(?=\d)|[\s,]+")


def operator(expected: Any) -> tuple[str | None, Any]:
    """The operator and what it applies to, or None and the value itself."""
    if isinstance(expected, dict) and len(expected) == 1:
        [(key, operand)] = expected.items()
        if key in _OPERATORS:
            return key, operand
    return None, expected


def check(expected: Any) -> None:
    """Raises `ValueError` for an operator that is misused. Others, such as `$gt`, are data."""
    name, operand = operator(expected)
    if name in (ONE_OF, ANY_ORDER) and not isinstance(operand, list):
        raise ValueError(f"{name} takes a list")
    if name == ONE_OF and not operand:
        raise ValueError(f"{name} needs at least one value")
    if name == ANY_ORDER and len(operand) > MOST_PAIRED:
        raise ValueError(f"{name} takes at most {MOST_PAIRED} values")
    if name == ANY and operand is not True:
        raise ValueError(f"{name} takes only true")
    if name is None and isinstance(expected, dict):
        for key in expected:
            if key in _OPERATORS:
                raise ValueError(f"{key} must be the only key of its object")
            if key.lower().replace("_", "") in ("$oneof", "$anyof", "$anyorder"):
                raise ValueError(f"{key} is no operator. {suggestion(key, _OPERATORS)}")
    if isinstance(expected, dict | list):
        for inner in expected.values() if isinstance(expected, dict) else expected:
            check(inner)


def example(expected: Any) -> Any:
    """A value that fits."""
    name, operand = operator(expected)
    if name:
        return "anything" if name == ANY else example(operand[0] if name == ONE_OF else operand)
    if isinstance(expected, dict):
        return {key: example(inner) for key, inner in expected.items()}
    return list(map(example, expected)) if isinstance(expected, list) else expected


def shown(value: Any) -> str:
    name, operand = operator(value)
    if name == ONE_OF and isinstance(operand, list):
        return shortened(" or ".join(map(shown, operand)))
    return shown(operand) if name == OPTIONAL else shortened(json.dumps(value, ensure_ascii=False))


@dataclass(frozen=True)
class ValueMatcher:
    exact_text: bool

    def faults(
        self, expected: dict[str, Any], given: dict[str, Any], schema: Any = None, path: str = ""
    ) -> Iterator[str]:
        """How an object differs. Null is as good as left out, and so is the schema's default."""
        for key in expected | given:
            own = _part(_part(schema, "properties"), key)
            default, value, place = _part(own, "default"), given.get(key), f"{path}{key}"
            if key not in expected:
                if value is not None and not _same_json(default, value):
                    yield f"{shortened(place)} is not expected"
            elif value is None:
                if not self._may_lack(expected[key], default):
                    yield f"{place} is missing"
            elif isinstance(value, dict) and _is_object(expected[key]):
                yield from self.faults(expected[key], value, own, f"{place}.")
            elif not self.fits(expected[key], value, own):
                yield f"{place} is {shown(value)}, not {shown(expected[key])}"

    def fits(self, expected: Any, given: Any, schema: Any = None) -> bool:
        name, operand = operator(expected)
        if name == ANY:
            return given is not None
        if name == OPTIONAL:
            return given is None or self.fits(operand, given, schema)
        if name == ONE_OF:
            return any(self.fits(option, given, schema) for option in operand)
        if isinstance(operand, list):
            return self._list_fits(operand, given, _part(schema, "items"), ordered=name is None)
        if isinstance(expected, dict):
            return isinstance(given, dict) and not any(self.faults(expected, given, schema))
        if isinstance(expected, str) and isinstance(given, str) and not self.exact_text:
            return _plain(expected) == _plain(given)
        return _same_json(expected, given)

    def _list_fits(self, expected: list[Any], given: Any, schema: Any, ordered: bool) -> bool:
        if not isinstance(given, list) or len(given) != len(expected):
            return False
        if ordered:
            return all(self.fits(a, b, schema) for a, b in zip(expected, given, strict=True))
        return not unpaired(expected, given, lambda a, b: self.fits(a, b, schema))[0]

    def _may_lack(self, expected: Any, default: Any) -> bool:
        return self.fits(expected, None) or (default is not None and self.fits(expected, default))


def _is_object(expected: Any) -> bool:
    return isinstance(expected, dict) and operator(expected)[0] is None


def _part(schema: Any, key: str) -> Any:
    return schema.get(key) if isinstance(schema, dict) else None


def _plain(text: str) -> str:
    joined = _BETWEEN_LETTERS.sub("", text.casefold()).replace("**", "^")
    return _SPACING.sub(lambda gap: (gap[1].strip() or " ") if gap[1] else "", joined) or text


def _same_json(expected: Any, given: Any) -> bool:
    if isinstance(expected, float) and isinstance(given, float):
        return isclose(expected, given, rel_tol=1e-14)  # 0.1 + 0.2 is 0.3.
    # To Python, true is 1.
    return bool(expected == given) and isinstance(expected, bool) == isinstance(given, bool)
