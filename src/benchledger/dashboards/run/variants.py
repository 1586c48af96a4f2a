"""What each kind of variant cost the model, where the run has any."""

import pandas as pd
import streamlit as st

from benchledger.dashboards.picking import in_words
from benchledger.dashboards.tables import show_table
from benchledger.domain.runs import Run
from benchledger.storage.store import Reader
from benchledger.variants.report import Effect, variant_effects


def show_variants(source: Reader, run: Run) -> None:
    if not (effects := variant_effects(source, run)):
        return
    st.subheader("Robustness", anchor=False)
    st.caption(
        "Each variant against its original, in points. The interval is at 90%, or at 95% for a "
        "swap, where a change either way is a bias. An answer has flipped if its score differs."
    )
    show_table(pd.DataFrame(map(_row, effects)), "robustness")


def _row(effect: Effect) -> dict[str, object]:
    low, high = effect.interval or (None, None)
    shares = {
        "Original (%)": effect.original_score,
        "Varied (%)": effect.variant_score,
        "Change": effect.delta,
        "Low": low,
        "High": high,
        "Flipped (%)": effect.flip_rate,
    }
    return {
        "Variant": in_words(effect.kind),
        "Finding": ("differs" if effect.counterfactual else "drops") * effect.is_clear,
        "Pairs": effect.pairs,
        **{name: None if n is None else round(100 * n, 1) for name, n in shares.items()},
        "Unscored": effect.unscored,
        "Left out": effect.left_out,
    }
