"""Models in the order of their scores."""

from benchledger.cli.output import percent, print_table, say, span
from benchledger.domain.hashing import short
from benchledger.domain.measures import dollars
from benchledger.history.leaderboard import Leaderboard, Standing


def print_leaderboard(board: Leaderboard) -> None:
    say(f"{board.benchmark}@{short(board.benchmark_version)}  {board.items} items", "bold")
    headings = [">rank", ">95% ranks", "model", ">score", ">95% interval", ">items", ">cost", "run"]
    if any(standing.passes for standing in board.models):
        headings += [">k", ">pass@k", ">pass^k"]
    print_table(headings, (_row(standing)[: len(headings)] for standing in board.models))
    if board.items_left_out:
        say(f"{board.items_left_out} more items do not count, since not every model ran them.")
    for each in board.left_out:
        say(f"Left out: {each.model} (run {each.run}), because {each.reason}.", "yellow")


def _row(standing: Standing) -> list[str]:
    cells = [
        str(standing.rank),
        " to ".join(map(str, dict.fromkeys(standing.rank_interval))),
        standing.model,
        percent(standing.score),
        span(standing.interval),
        str(standing.items),
        dollars(standing.cost_usd),
        standing.run,
    ]
    if not standing.passes:
        return [*cells, "-", "-", "-"]
    most = standing.passes[-1]
    return [*cells, str(most.k), percent(most.pass_at_k), percent(most.pass_hat_k)]
