import pytest


def test_a_run_and_its_leaderboard_row_allow_for_items_that_always_fail(cli, tmp_path):
    rows = (f"bot,{item},{n},{int(n < 8 + item % 3)}" for item in range(60) for n in range(10))
    table = tmp_path / "flaky.csv"
    table.write_text("\n".join(["model,item_id,repeat,score", *rows]))
    cli("import", str(table))
    interval = cli("show", "flaky:bot", "--json").json["interval"]
    assert interval[0] < 0.85
    [row] = cli("leaderboard", "flaky", "--json").json["models"]
    assert row["interval"] == pytest.approx(interval)
