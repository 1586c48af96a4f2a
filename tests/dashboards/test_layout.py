from typing import get_args

from playwright.sync_api import expect

from benchledger.domain.markup import Page
from tests.dashboards.series import record_series
from tests.dashboards.visitor import WIDTHS

MODEL = "azure/eastus2-production-support-assistant-2025-0{}-01"
BROKEN = """
[data-testid=stMetric] { width: 50px !important; }
[data-testid=stMetricValue] :is(div, p) { white-space: nowrap !important; }
[data-testid=stVegaLiteChart] svg { width: 120px !important; }
h2 { min-width: 600px; }
"""


def test_every_page_is_readable_at_every_width_and_a_broken_one_is_not(visitor, store):
    pictures = {f"refund-{n}": "." * (3 + n % 4) + "x" * (3 - n % 4) for n in range(12)}
    for month in (3, 6):
        names = {"benchmark": "customer-support-europe", "model": MODEL.format(month)}
        record_series(store, pictures | {"slow": "....!."}, **names)
    visitor.open("overview")
    for name in sorted(get_args(Page), key="run".__eq__):
        visitor.page.get_by_test_id("stTopNavLink").filter(has_text=name).click()
        expect(visitor.main.get_by_role("heading").first).to_have_text(name.title())
        visitor.expect_readable()

    visitor.resize(WIDTHS[0])
    box = visitor.main.locator("[data-choice]").first
    assert MODEL.format(6) in box.get_attribute("data-choice")
    assert box.bounding_box()["height"] > 60  # The whole name takes several lines.
    visitor.page.add_style_tag(content=BROKEN)
    kinds = {fault.split(":")[0] for fault in visitor.layout_faults()}
    assert kinds == {"cut figure", "narrow plot", "overflow"}
