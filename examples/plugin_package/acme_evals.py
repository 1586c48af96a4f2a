"""One scorer, model, importer and check, which pyproject.toml offers to benchledger."""

from xml.etree import ElementTree

FACTS = {
    "refund": "Within 30 days.",
    "ship": "We ship from Leeds.",
    "open": "At 9am.",
    "warranty": "It lasts 2 years.",
    "pay": "By card.",
    "cancel": "We are sorry to see you go, but you can cancel by email at any time.",
}


def score_brief(answer, target, most_words=20):
    """Give full marks to an answer that holds the target and is short."""
    words = len(answer.split())
    return {"value": target in answer and words <= most_words, "reason": f"{words} words"}


def ask_model(prompt, model):
    """Answer as acme/NAME. A real plugin would call its service here."""
    text = next((fact for cue, fact in FACTS.items() if cue in prompt), "I do not know.")
    return {"text": text, "served_model": f"{model}-2026"}


def read_junit(path):
    """Read a JUnit report as results: each suite is a model, and each test case an item."""
    if path.suffix != ".xml":
        return None
    return [
        {"model": suite.get("name"), "item_id": case.get("name"), "score": _score(case)}
        for suite in ElementTree.parse(path).iter("testsuite")
        for case in suite.iter("testcase")
    ]


def _score(case):
    if case.find("error") is not None or case.find("skipped") is not None:
        return None  # It was not measured, which is not a zero.
    return case.find("failure") is None


def find_placeholders(items):
    """Return the items whose question still holds a placeholder."""
    return items[items["input"].str.contains("TODO", na=False)]
