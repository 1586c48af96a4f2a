"""Reads a user's predictions of models' scores, from command options or from a table."""

from pathlib import Path

from benchledger.domain.audits import Prediction
from benchledger.domain.errors import InputError
from benchledger.domain.values import validate_as
from benchledger.formats import cells
from benchledger.formats.reading import read_table
from benchledger.formats.tables import Field, find_columns, missing_column_error

_MAX_ROWS = 1000
_REQUIRED = (
    Field("model", "the model", usual="model_name model_id"),
    Field("low", "the lowest expected score", usual="lower min"),
    Field("high", "the highest expected score", usual="upper max"),
)
_OPTIONAL = (Field("rank", "the rank"), Field("held_out", "whether the model is held out"))
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "x", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "0", ""), False
)


def read_predictions(path: Path) -> list[Prediction]:
    table = read_table(path, [field.keys() for field in _REQUIRED])
    if len(table.rows) > _MAX_ROWS:
        raise InputError(f"{path} has over {_MAX_ROWS:,} rows. Give one row for each model.")
    found = find_columns(table, _REQUIRED + _OPTIONAL, lambda f, _: f"Name one of them {f.name}.")
    for field in _REQUIRED:
        if field.name not in found:
            raise missing_column_error(table, field, f"Name that column {field.name}.")
    readers = {
        "model": cells.label,
        "low": _parse_bound,
        "high": _parse_bound,
        "rank": _parse_rank,
        "held_out": _parse_boolean,
    }
    columns = [table.column(found.get(name), read) for name, read in readers.items()]
    return [
        validate_as(
            Prediction, dict(zip(readers, row, strict=True)), f"{path}, {table.unit} {number}"
        )
        for number, *row in zip(table.numbers, *columns, strict=True)
    ]


def parse_prediction(
    model: str, low: str, high: str, rank: int | None, held_out: bool
) -> Prediction:
    """Builds a prediction from values that were typed as command options."""
    try:
        bounds = {"low": _parse_bound(low), "high": _parse_bound(high)}
    except ValueError as error:
        raise InputError(f"{error}.") from error
    given = {"model": cells.label(model), **bounds, "rank": rank, "held_out": held_out}
    return validate_as(Prediction, given, "The prediction")


def _parse_bound(cell: object) -> float:
    spelling = cells.text(cell)
    if not 0 <= (value := cells.number(spelling)) <= 1:
        raise ValueError(f"{cells.quoted(spelling)} is not a score from 0 to 1. Write 0.4 or 40%")
    return value


def _parse_rank(cell: object) -> int | None:
    if not (spelling := cells.text(cell)):
        return None
    if not (value := cells.number(spelling)).is_integer():
        raise ValueError(f"{cells.quoted(spelling)} is not a rank. Write 1 for the strongest")
    return int(value)


def _parse_boolean(cell: object) -> bool:
    if (spelling := cells.text(cell).lower()) not in _BOOLEANS:
        raise ValueError(f"{cells.quoted(spelling)} is neither yes nor no. Write one of those")
    return _BOOLEANS[spelling]
