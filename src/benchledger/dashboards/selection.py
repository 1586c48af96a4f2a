"""Choices that live in the URL, so that a view can be pasted to a colleague.

Streamlit's own binding leaves a default out of the URL, and our defaults move as the ledger grows.
"""

from collections.abc import Callable, Collection, Sequence

import streamlit as st

from benchledger.domain.errors import format_list


def choose(
    key: str,
    label: str,
    options: Sequence[str],
    *,
    default: str | None = None,
    describe: Callable[[str], str] = str,
    clears: Collection[str] = (),
) -> str:
    """One of `options`, of which there must be some. A new choice drops the parameters `clears`.

    `label` is read as Markdown, and options are not.
    """

    def chosen() -> None:
        st.query_params[key] = st.session_state[key]
        for other in clears:
            st.query_params.pop(other, None)

    fallback = default if default in options else options[0]
    st.session_state[key] = next(iter(_from_url(key, options)), fallback)
    choice = st.selectbox(label, options, format_func=describe, key=key, on_change=chosen)
    if choice and key not in st.query_params:
        st.query_params[key] = choice
    _mention_unknown(key, options)
    return choice


def choose_many(key: str, label: str, options: Sequence[str], placeholder: str) -> list[str]:
    """Any of `options`, or none."""
    st.session_state[key] = _from_url(key, options)
    chosen = st.multiselect(
        label,
        options,
        key=key,
        placeholder=placeholder,
        on_change=lambda: st.query_params.update({key: st.session_state[key]}),
    )
    _mention_unknown(key, options)
    return chosen


def choose_benchmark(names: Sequence[str]) -> str:
    """Every other choice on a page depends on the benchmark, so a new one drops them."""
    others = [key for key in st.query_params if key != "benchmark"]
    return choose("benchmark", "Benchmark", names, clears=others)


def choose_models(names: Sequence[str]) -> list[str]:
    """None chosen means all."""
    placeholder = f"All {len(names)} models" if len(names) > 1 else "All models"
    return choose_many("model", "Models", names, placeholder)


def _from_url(key: str, known: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(st.query_params.get_all(key)) if name in known]


def _mention_unknown(key: str, known: Sequence[str]) -> None:
    if unknown := [name for name in st.query_params.get_all(key) if name not in known]:
        st.text(f"The link asks for a {key} that is not here: {format_list(unknown)}")
