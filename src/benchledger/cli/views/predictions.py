"""Predictions with their grades."""

from collections.abc import Sequence

from benchledger.cli.output import moment, percent, print_table, span
from benchledger.domain.audits import GradedPrediction


def print_predictions(predictions: Sequence[GradedPrediction]) -> None:
    print_table(
        ["model", "predicted (UTC)", ">expected", ">score", "grade", "rank"],
        (
            [
                each.model + (" (held out)" if each.held_out else ""),
                moment(each.time),
                span((each.low, each.high)),
                percent(each.score),
                _grade(each),
                _rank(each),
            ]
            for each in predictions
        ),
    )


def _grade(prediction: GradedPrediction) -> str:
    if prediction.preceded_by:
        return f"late: run {prediction.preceded_by} came first"
    return prediction.status + (" (imported result)" if prediction.imported else "")


def _rank(prediction: GradedPrediction) -> str:
    if prediction.rank is None:
        return "-"
    actual = f", is {prediction.actual_rank}" if prediction.actual_rank else ""
    return f"{prediction.rank_status}: expected {prediction.rank}{actual}"
