"""Links between pages, and select boxes that keep their choice in the URL.

A view follows from its URL's parameters, so it can be shared. Streamlit's own binding of widgets to
the URL is not used: it leaves a default out, and the defaults here change as the ledger grows.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import pandas as pd
import streamlit as st

from benchledger.dashboards.history import choosing, current_visit, forget_selections, leave
from benchledger.dashboards.tables import show_table
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.markup import Page
from benchledger.domain.runs import DIED, Run
from benchledger.queries.liveness import has_died
from benchledger.storage.runs import find_run
from benchledger.storage.store import Reader

_EXCERPT_LENGTH = 200
_LAST_BENCHMARK = "last benchmark"


def register_pages(pages: dict[Page, st.Page]) -> None:
    """Store the app's pages in the session, for `go_to_page` and `show_link`."""
    st.session_state["pages"] = pages


def go_to_page(page: Page, **parameters: str | list[str]) -> NoReturn:
    leave()
    st.switch_page(st.session_state["pages"][page], query_params=parameters)


def show_link(label: str, page: Page, **parameters: str | list[str]) -> None:
    """Show a link to `page`. `label` is read as Markdown, so it must hold no user's text."""
    st.page_link(st.session_state["pages"][page], label=label, query_params=parameters)


def scroll_to(key: str = "item") -> None:
    """Bring this place into view on arrival, if the visitor's link had the parameter `key`.

    A page calls this on every drawing. A default, a choice or a redraw scrolls nowhere. Of several
    places that a link names, the last counts.
    """
    visit = current_visit()
    if key in visit.named:
        st.html(f'<div data-arrival="{visit.number}"></div>')


def change_url(key: str, value: str | list[str], clears: Collection[str] = ()) -> None:
    """Write a visitor's choice to the URL and remove those in `clears`, as one step for Back."""
    with choosing():
        kept = {name: st.query_params.get_all(name) for name in st.query_params}
        st.query_params.from_dict(
            {name: values for name, values in kept.items() if name not in clears} | {key: value}
        )


def bind_to_url(key: str, clears: Collection[str] = ()) -> Callable[[], None]:
    """Return the `on_change` for the widget `key`, which writes its value to the URL."""

    def on_change() -> None:
        change_url(key, st.session_state[key], clears)
        forget_selections()

    return on_change


def choose(
    key: str,
    label: str,
    options: Sequence[str],
    *,
    default: str | None = None,
    describe: Callable[[str], str] = str,
    clears: Collection[str] = (),
    is_place: bool = False,
) -> str:
    """Show a select box that is bound to the URL parameter `key`, and return its choice.

    `options` must not be empty. A new choice removes the parameters in `clears` from the URL.
    `label` is read as Markdown, and options are not. If `key` is a place that a link scrolls to,
    the default stays out of the URL, so that a copied address opens at the top of the page.
    """
    shown = current_visit().defaults if is_place else st.query_params
    default = default or shown.get(key)
    fallback = default if default in options else options[0]
    st.session_state[key] = next(iter(_from_url(key, options)), fallback)
    on_change = bind_to_url(key, clears)
    choice = st.selectbox(label, options, format_func=describe, key=key, on_change=on_change)
    if choice and key not in st.query_params:
        shown[key] = choice
    _mention_unknown(key, options)
    return choice


def choose_many(key: str, label: str, options: Sequence[str], placeholder: str) -> list[str]:
    """Show a multiselect that is bound to the URL parameter `key`, and return its choices."""
    st.session_state[key] = _from_url(key, options)
    chosen = st.multiselect(
        label, options, key=key, placeholder=placeholder, on_change=bind_to_url(key), wrap=True
    )
    _mention_unknown(key, options)
    return chosen


def choose_benchmark(names: Sequence[str]) -> str:
    """Show a select box of benchmarks, which starts at the one that was last seen on any page.

    A new choice clears the other parameters, which all depend on it.
    """
    others = [key for key in st.query_params if key != "benchmark"]
    last = st.session_state.get(_LAST_BENCHMARK)
    chosen = choose("benchmark", "Benchmark", names, default=last, clears=others)
    st.session_state[_LAST_BENCHMARK] = chosen
    return chosen


def choose_models(names: Sequence[str]) -> list[str]:
    """Show a multiselect of models, and return the chosen ones. An empty list means all."""
    placeholder = f"All {len(names)} models" if len(names) > 1 else "All models"
    return choose_many("model", "Models", names, placeholder)


def _from_url(key: str, known: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(st.query_params.get_all(key)) if name in known]


def _mention_unknown(key: str, known: Sequence[str]) -> None:
    if unknown := [name for name in st.query_params.get_all(key) if name not in known]:
        st.text(f"The link's {key} is not here: {format_list(unknown)}")


def run_id_from_url(source: Reader, key: str) -> str | None:
    """Return the run that the URL parameter `key` names, and write its full id to the URL.

    A link may name a run as a command does: by a prefix, or as BENCHMARK:MODEL. A value that names
    no run is returned unchanged.
    """
    with suppress(InputError):
        st.query_params[key] = find_run(source, st.query_params.get(key, "")).run
    return st.query_params.get(key)


def choose_run(
    source: Reader,
    key: str,
    runs: Sequence[Run],
    *,
    default: str | None = None,
    clears: Collection[str] = (),
) -> Run:
    """Show a select box of `runs`, which are given oldest first, and return the chosen one.

    Without a `default`, it starts at the latest run that is not a trial, and prefers the benchmark
    that was last seen on any page.
    """
    run_id_from_url(source, key)
    by_id = {run.run: run for run in reversed(runs)}
    last = st.session_state.get(_LAST_BENCHMARK)
    default = default or min(by_id.values(), key=lambda run: (run.trial, run.benchmark != last)).run
    titles = {run.run: _run_title(source, run) for run in runs}
    chosen = choose(
        key, key.title(), list(by_id), default=default, describe=titles.__getitem__, clears=clears
    )
    st.session_state[_LAST_BENCHMARK] = by_id[chosen].benchmark
    return by_id[chosen]


def choose_item(
    rows: pd.DataFrame, name: str, columns: Mapping[str, Any], key: str = "item"
) -> str:
    """Show a table of items and a select box, and return the id that was chosen in either.

    `rows` needs a column `Item`. The first row is the default.
    """
    clicked = show_table(rows, name, columns, selectable=True)
    # A table keeps its selection, which must not undo a later choice in the box or in the URL.
    if clicked is not None and clicked != st.session_state.get(f"clicked {name}"):
        change_url(key, rows["Item"].iloc[min(clicked, len(rows) - 1)], clears=["repeat"])
    st.session_state[f"clicked {name}"] = clicked
    questions = dict(zip(rows["Item"], rows.get("Question", rows["Item"]), strict=True))
    titles = {
        item: f"{item} · {question}" if isinstance(question, str) and question != item else item
        for item, question in questions.items()
    }
    label, describe = "Item (or click a row)", titles.__getitem__
    return choose(key, label, list(titles), describe=describe, clears=["repeat"], is_place=True)


def excerpt(text: str | None) -> str | None:
    """Shorten `text` to one line for a table's cell."""
    if text is None:
        return None
    return " ".join(text[:_EXCERPT_LENGTH].split()) + ("…" if len(text) > _EXCERPT_LENGTH else "")


def in_words(name: str) -> str:
    """Turn a name such as `wrong_tool` into "wrong tool"."""
    return name.replace("_", " ")


def _run_title(source: Reader, run: Run) -> str:
    parts = [
        f"{run.benchmark}:{run.model}",
        f"{run.time:%Y-%m-%d %H:%M}",
        "no score" if run.score is None else f"{run.score:.1%}",
        DIED if has_died(source, run) else run.status != "complete" and run.status,
        run.trial and "trial",
        run.derived_from and "rescored",
        run.run,
    ]
    return " · ".join(part for part in parts if part)
