"""Stands in for a judging model, so that the example runs without a key.

It takes a sentence for supported if the passages hold nearly all of its words. That is enough for
answers that quote, but it cannot tell a paraphrase from a falsehood.
"""

import json
import re


def part(prompt, name):
    return re.search(rf"<({name}-\w+)>\n(.*?)\n</\1>", prompt, re.DOTALL)[2]


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def verdict(prompt):
    known = words(part(prompt, "passages"))
    sentences = re.split(r"(?<=[.!?])\s+", part(prompt, "answer"))
    claims = [
        {"claim": each, "supported": len(words(each) & known) >= 0.8 * len(words(each))}
        for each in sentences
    ]
    return json.dumps({"claims": claims, "answerable": True})
