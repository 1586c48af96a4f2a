"""Reads what the compare page says in its templates and texts."""

import re
from html import unescape


def prose(app):
    """The words of the page's HTML, and then of its plain texts."""
    markup = " ".join(each.proto.body for each in app.get("html"))
    markup = re.sub("(?s)<style>.*?</style>|</?(a|b)( [^>]*)?>", "", markup)
    words = unescape(re.sub("<[^>]*>", " ", markup))
    return " ".join(" ".join([words, *(each.value for each in app.text)]).split())


def old_decisions(app):
    return [each.label for each in app.expander if each.label.startswith("Old decision")]


def headings(app):
    return [each.value for each in app.subheader]
