"""Fits a decision's advice to a reader who has no ledger, or no promoted baseline.

The checks word their advice for a terminal, where every run can still be opened, resumed or
promoted. A CI job throws its runs away, and a gate against a commit reads no promoted run.
"""

import re
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from benchledger.domain.decisions import Comparison

_Edit = Callable[[re.Match[str]], str]

_NEW_BASELINE = "Make a new baseline with the benchmark as it is now."
_SENTENCE = r"(?:^|(?<=[.] )|(?<=  ))(?P<lead>[A-Z][^.:\n]{0,80})"
_COMMAND = _SENTENCE + r": benchledger (?P<command>%s) (?:%s)\b.*"
_BY_COMMAND = {"resume": "Run it again.", "rescore": _NEW_BASELINE}
_BY_LEAD = {
    "To make this run it": "To compare with a branch, run with --against REF.",
    "If that is meant": "If that is meant, make a new baseline.",
}
# NAME@VERSION is found in the ledger too.
_VERSION = _SENTENCE + r"(?<=model) on %s@[0-9a-f]+(?P<promote>,? and promote that run\. ?)?"
# An audit that the reader makes does not reach the job's ledger.
_AUDIT = r"(?<=not been audited): benchledger audit .*"
# That version is known by its content, so any ledger that has run it will do.
_BISECTED_VERSION = r"(?=: benchledger bisect \S+@[0-9a-f]+'? )"


def without_stored_runs(text: str, comparison: Comparison) -> str:
    """Reword the advice in `text` that needs the ledger, or drop it if it only points there."""
    commands = "show|compare|resume|rescore|promote"
    text = re.sub(_AUDIT, ".", text)
    text = re.sub(_BISECTED_VERSION, ", where the same run has been made", text)
    return _reword(text, comparison, commands, _without_command, _with_todays_benchmark)


def without_promotion(text: str, comparison: Comparison) -> str:
    """Drop the advice in `text` to promote a run."""
    return _reword(
        text,
        comparison,
        "promote",
        lambda _: "",
        lambda found: "" if found["promote"] else found[0],
    )


def _reword(text: str, c: Comparison, commands: str, command: _Edit, version: _Edit) -> str:
    """Edit the sentences that give one of `commands` for these runs, or name a stored version."""
    runs = "|".join(map(re.escape, filter(None, (c.candidate, c.confirmation, *c.baselines))))
    text = re.sub(_COMMAND % (commands, runs), command, text, flags=re.MULTILINE)
    text = re.sub(_VERSION % re.escape(c.benchmark), version, text, flags=re.MULTILINE)
    return "\n".join(line.rstrip() for line in text.split("\n"))


def _without_command(found: re.Match[str]) -> str:
    return _BY_LEAD.get(found["lead"]) or _BY_COMMAND.get(found["command"], "")


def _with_todays_benchmark(found: re.Match[str]) -> str:
    baseline = ", and make that the baseline. " if found["promote"] else ""
    return f"{found['lead']} on the benchmark as it is now{baseline}"


def is_local(url: str) -> bool:
    """Whether a URL names the reader's own machine, whichever that is. Nothing is looked up."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    with suppress(OSError):  # Browsers take 127.1 for an address too.
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".endswith((".localhost", ".localdomain", ".docker.internal"))
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified or address.is_link_local
