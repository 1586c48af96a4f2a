"""Draws the README's picture: python -m perf.dashboard_picture --data FOLDER

It imports a month of nights. On each, every item scores as in a random one of a model's stored
CRUXEval repeats. Another model takes the first one's place on the 20th night.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from playwright.sync_api import expect, sync_playwright

from perf.dashboard import serving
from perf.measuring import BENCHLEDGER, measure
from perf.simulated import repeats

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "dashboard.png"
MODELS = ["deepseek-base-33b"] * 19 + ["deepseek-base-6.7b"] * 11


def month_of_results(data: Path) -> pd.DataFrame:
    stored = repeats(data / "results" / "cruxeval_output_t0.2_repeats.csv.gz")
    random, nights = np.random.default_rng(0), []
    dates = pd.date_range("2026-11-01 02:00", periods=len(MODELS))
    for date, model in zip(dates, MODELS, strict=True):
        scores = random.permuted(stored[model], axis=1)[:, 0]
        columns = {"model": model, "date": date, "item_id": range(len(scores)), "score": scores}
        nights.append(pd.DataFrame(columns))
    return pd.concat(nights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    results = month_of_results(parser.parse_args().data)
    with TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        results.to_csv(folder / "results.csv", index=False)
        ledger = folder / "ledger.db"
        command = [BENCHLEDGER, "import", "results.csv", "--benchmark=cruxeval", "--as=production"]
        measure(command, folder, {"BENCHLEDGER_LEDGER": str(ledger)})
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1280, "height": 1170})
        with serving(ledger) as (url, _):
            tab.goto(f"{url}/trends")
            tab.locator("[data-testid=stVegaLiteChart] .mark-line").first.wait_for()
            tab.locator("[data-test-script-state=notRunning]").wait_for()
            expect(tab.get_by_test_id("stSkeleton")).to_have_count(0)
            tab.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
