"""Packages as pip would leave them: a module beside a dist-info folder, on `sys.path`."""

import sys
from textwrap import dedent

import pytest


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """`install("models", "acme", source)` offers the source's `offered` as acme-plugin 1.0."""
    site, modules = tmp_path_factory.mktemp("site"), set()

    def call(group, name, source, version="1.0"):
        module, info = f"{name}_plugin", site / f"{name}_plugin-1.0.dist-info"
        (site / f"{module}.py").write_text(dedent(source))
        info.mkdir(exist_ok=True)
        metadata = f"Metadata-Version: 2.1\nName: {name}-plugin\nVersion: {version}\n"
        (info / "METADATA").write_text(metadata)
        (info / "entry_points.txt").write_text(f"[benchledger.{group}]\n{name}={module}:offered\n")
        monkeypatch.syspath_prepend(site)
        modules.add(module)

    yield call
    for module in modules:
        sys.modules.pop(module, None)
