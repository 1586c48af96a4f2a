"""Loads HTML templates in which every value stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from benchledger.domain.markup import escape_controls


def load_templates(package: str) -> Environment:
    """Return the templates in the folder `templates` of `package`."""
    return Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # What a macro returns is of a subclass, and has been through this already.
        finalize=lambda value: escape_controls(value) if type(value) is str else value,
    )
