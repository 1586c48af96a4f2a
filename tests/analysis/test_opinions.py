import json

import numpy as np
import pytest

from benchledger.analysis import Analysis, briefing
from benchledger.analysis.failed_items import SampledFailure
from benchledger.analysis.opinions import Explanation, OpinionFilter, Suggestion
from benchledger.analysis.report import markdown
from benchledger.analysis.tables import AnalysisTable
from benchledger.domain.items import ItemEntry

ENTRIES = [ItemEntry(id=name, hash=name) for name in ("7", "99", "q-17")]
TABLE = AnalysisTable("exam", ["gpt-4.1", "Llama 3"], ENTRIES, np.zeros((2, 3)), {}, {}, {})
SHOWN = [SampledFailure("7", "", (("Question", "A fee of 1,250.50 is due within 30 days."),))]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("gpt-4.1's slip on q-17 and `7`, like that of `Llama 3`, is `within 30 days`.", None),
        ("It drops the cents of `1,250.50`.", None),
        ("It scores 99.8%, or 1,000 of 1,002.", "It scores #%, or # of #."),
        ("It fails 7 items, or 30%.", "It fails # items, or #%."),
        ("It scores `99`%, `30%`, `50`% or `250`.", "It scores `#`%, `#%`, `#`% or `#`."),
        ("９９％, ٩٩, ⁹⁹, ¾, 9\u200b9, x99, _9_, `9", "#％, #, #, #, #, x#, _#_, `#"),
        ("It scores `30`%, `7`% or `30` percent.", "It scores `#`%, `#`% or `#` percent."),
        ("gpt-4.1:99.8", "gpt-#:#"),
    ],
)
def test_numerals_stay_only_in_names_and_true_quotations(text, shown):
    admitted = OpinionFilter([TABLE], [], SHOWN).admit(Suggestion(text=text))
    assert admitted.text == (shown or text).replace("#", "[number]")


def test_a_number_in_a_named_item_is_quoted_for_a_model_that_forgets_the_backticks():
    sent = Explanation(kind="cause", items=["7"], text="It reads 30 days as 31, in 30% of cases.")
    shown = "It reads `30` days as [number], in [number]% of cases."
    assert OpinionFilter([TABLE], [], SHOWN).admit(sent).text == shown


def test_the_claims_of_a_released_analysis_open_as_opinions():
    old = {"text": "`declined` accounts for 99.8% of the failures.", "facts": ["F4"]}
    removed = [{"text": "It scores 12%.", "reason": "it cites no fact"}]
    narrative = {"model": "m", "findings": [old], "proposals": [old], "removed": removed}
    stored = {"runs": [], "facts": [], "proposals": [], "narrative": narrative}
    analysis = Analysis.model_validate_json(json.dumps(stored))
    assert analysis.narrative.findings == ()
    assert [(each.text, each.checked) for each in analysis.narrative.opinions] == [
        (old["text"], False)
    ]
    assert Analysis.model_validate_json(analysis.model_dump_json()) == analysis
    report = markdown(analysis)
    assert report.count("checked") == report.count("not checked") == 1
    assert "it cites no fact" in report
    for text in (report, "\n".join(briefing(analysis))):
        lines = [line for line in text.splitlines() if "99.8" in line]
        assert [line.lstrip("- ")[:7] for line in lines] == ["Opinion"] * 2
