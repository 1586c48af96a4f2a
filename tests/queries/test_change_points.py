"""The night to which a trend dates a step."""

from tests.dashboards.ledgers import record, sums


def test_a_drop_is_dated_to_its_worst_first_night_and_has_that_nights_cause(cli, store):
    runs = [
        record(store, day, right, benchmark=sums(100), id="openai/old" if day < 6 else "openai/new")
        for day, right in enumerate([*[80] * 6, 55, *[60] * 6])
    ]
    trend = cli("trend", "sums", "--json").json
    [step] = trend["change_points"]
    assert (step["previous_run"], step["run"], trend["outliers"]) == (runs[5].run, runs[6].run, [])
    assert [cause["kind"] for cause in step["changed"]] == ["model_version"]
