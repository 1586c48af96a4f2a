"""The benchmark page: whether a version deserves to be believed, and how it came to be."""

from collections.abc import Sequence
from contextlib import suppress

import streamlit as st

from benchledger.dashboards.benchmark.authoring import show_authoring, show_unfrozen
from benchledger.dashboards.benchmark.checks import show_checks
from benchledger.dashboards.benchmark.difficulty import show_difficulty
from benchledger.dashboards.benchmark.suspects import show_suspects
from benchledger.dashboards.benchmark.versions import show_versions
from benchledger.dashboards.ledger import reading
from benchledger.dashboards.notices import show_empty_ledger
from benchledger.dashboards.selection import choose, choose_benchmark
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import short
from benchledger.queries.versions import find_version
from benchledger.services.results import list_versions
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version

_SECTIONS = (show_checks, show_authoring, show_difficulty, show_suspects, show_versions)
"""Each takes the ledger and the chosen version."""


def show() -> None:
    with reading() as (_, source):
        if not (versions := [each.version for each in list_versions(source)]):
            if not show_unfrozen(source):
                show_empty_ledger()
            return
        left, right = st.columns(2)
        with left:
            name = choose_benchmark(sorted({each.benchmark for each in versions}))
        with right:
            version = _choose_version(source, [each for each in versions if each.benchmark == name])
        scorer = version.scorer.label if version.scorer else "the tool that the results came from"
        st.text(f"{version.items:,} items, scored by {scorer}")
        for section in _SECTIONS:
            section(source, version)
        show_unfrozen(source)


def _choose_version(source: Reader, versions: Sequence[BenchmarkVersion]) -> BenchmarkVersion:
    """A link may give any unique start of the hash. Without one, that of the latest run."""
    name = versions[0].benchmark
    if asked := st.query_params.get("version"):
        with suppress(InputError):
            st.query_params["version"] = short(get_version(source, name, asked).version)
    known = {short(each.version): each for each in reversed(versions)}
    usual = None if st.query_params.get("version") in known else find_version(source, name)
    chosen = choose(
        "version",
        "Version",
        list(known),
        default=short(usual.version) if usual else None,
        describe=lambda key: f"{key} · {known[key].time:%Y-%m-%d %H:%M}",
        clears=[key for key in st.query_params if key not in ("benchmark", "version")],
    )
    return known[chosen]
