"""What an authoring came to."""

from benchledger.authoring.writing.card import pilot_rows
from benchledger.authoring.writing.result import MEANINGS, Authored
from benchledger.cli.output import STYLES, print_table, say
from benchledger.domain.measures import dollars

_STYLE = {"done": STYLES["pass"], "failed_audit": STYLES["fail"]}


def print_authored(result: Authored) -> None:
    headline = f"{result.headline}: {result.items} of {result.size} items"
    say(headline, _STYLE.get(result.outcome, STYLES["warn"]))
    say(f"{MEANINGS[result.outcome]}\n")
    _print_funnel(result)
    if result.rounds:
        low, high = result.target
        say(f"\nTarget {low:.0%} to {high:.0%}: {'met' if result.target_met else 'not met'}")
        headings = ["round", ">items", "model", ">score", "interval", ">repeatable", "predicted"]
        print_table(headings, pilot_rows(result))
    if audit := result.audit:
        say(f"\nAudit {'passed' if audit.passed else 'FAILED'}")
        for check in (check for check in audit.checks if check.status in ("fail", "warn")):
            say(f"  {check.status} {check.name}: {check.detail}", STYLES[check.status])
    say(f"\nCost: {dollars(result.cost_usd)}, {result.tokens:,} tokens, {result.minutes:.1f} min")
    if result.dataset:
        say(f"Dataset: {result.dataset}")
    say(f"Card: {result.card}")
    for line in result.notes:
        say(line, STYLES["warn"])


def _print_funnel(result: Authored) -> None:
    funnel = result.funnel
    print_table(["stage", ">candidates"], ([stage, str(n)] for stage, n in funnel.stages()))
    say(funnel.reading())
    for reason, count in funnel.reasons.items():
        say(f"  {count} {reason.replace('/', ': ').replace('_', ' ')}")
    if funnel.undecided:
        say(f"  {funnel.undecided} undecided")
    if unusable := ", ".join(f"{role} {n}" for role, n in result.unusable_replies.items()):
        say(f"Unusable replies: {unusable}")
