"""Caches work that libraries repeat with the same result for every command, audit or page."""

import sys
from functools import cache

import jinja2
import pytest
import typer.main
from sqlalchemy.sql import ClauseElement
from sqlalchemy.util import LRUCache


@pytest.fixture(scope="session", autouse=True)
def _library_caches():
    with pytest.MonkeyPatch.context() as patch:
        _cache_parsers(patch)
        _cache_sqlite_statements(patch)
        _cache_data_docs_templates(patch)
        if "streamlit" in sys.modules:
            _cache_dashboard_set_up(patch)
        yield


def _cache_parsers(patch):
    """Typer builds a command's parser for each call, and each call makes a new app for it."""
    get_command, built = typer.main.get_command, {}

    def build_once(app):
        key = (app.info, *app.registered_commands, *app.registered_groups)
        if key not in built:
            built[key] = get_command(app)
        return built[key]

    patch.setattr(typer.main, "get_command", build_once)


def _cache_sqlite_statements(patch):
    """SQLAlchemy compiles a statement once for each engine, and each command makes an engine.

    Its cache is keyed by the engine's dialect, so the first one stands in for its equals.
    """
    compile_statement, dialects, compiled = ClauseElement._compile_w_cache, {}, LRUCache(2000)

    def compile_once(statement, dialect, *, compiled_cache, **options):
        if dialect.driver == "pysqlite" and compiled_cache is not None:
            settings = (dialect.paramstyle, dialect._json_serializer, dialect._json_deserializer)
            dialect, compiled_cache = dialects.setdefault(settings, dialect), compiled
        return compile_statement(statement, dialect, compiled_cache=compiled_cache, **options)

    patch.setattr(ClauseElement, "_compile_w_cache", compile_once)


def _cache_data_docs_templates(patch):
    """Great Expectations compiles its templates anew for each page of Data Docs."""
    compile_template, compiled = jinja2.Environment.compile, {}

    def compile_once(environment, source, name=None, filename=None, *more, **options):
        if "/great_expectations/render/" not in (filename or ""):
            return compile_template(environment, source, name, filename, *more, **options)
        if (name, filename) not in compiled:
            compiled[name, filename] = compile_template(environment, source, name, filename)
        return compiled[name, filename]

    patch.setattr(jinja2.Environment, "compile", compile_once)


def _cache_dashboard_set_up(patch):
    """Streamlit's harness searches all installed packages for components for each page."""
    from altair.utils.schemapi import disable_debug_mode
    from streamlit.components.v2 import manifest_scanner

    scan = cache(manifest_scanner.scan_component_manifests)
    patch.setattr(manifest_scanner, "scan_component_manifests", scan)
    disable_debug_mode()  # As in the dashboard's server, a chart is validated once, as a whole.
