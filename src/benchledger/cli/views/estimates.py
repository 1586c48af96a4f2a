"""What a run would take."""

from benchledger.cli.output import say
from benchledger.domain.measures import dollars
from benchledger.running.estimates import Estimate


def print_estimate(estimate: Estimate) -> None:
    e = estimate
    reused = f", {e.reused:,} answers reused" if e.reused else ""
    say(f"{e.benchmark}:{e.model}  {e.calls:,} calls for {e.items:,} items{reused}", "bold")
    basis = f"as in run {e.based_on}" if e.based_on else "a guess, since it has not run before"
    say(f"About {e.input_tokens:,} tokens in and {e.output_tokens:,} out ({basis}).")
    if e.judge_calls:
        say(f"Also {e.judge_calls:,} calls to judges, or fewer where a tiebreak is not needed.")
    if e.judge_cost_usd is None:
        say("The cost is unknown. Give each judge a `price`.")
    elif e.cost_usd is None:
        say("The cost is unknown. Give the model a price with --price, or in benchledger.yaml.")
    else:
        most = "" if e.max_cost_usd is None else f", and at most {dollars(e.max_cost_usd)}"
        say(f"About {dollars(e.cost_usd)}{most}.")
