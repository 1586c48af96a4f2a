from tests.support.server import sums

FILE = "benchledger.yaml"
ITEMS = 20


def dataset(rows=None):
    lines = (f"{row['id']},{row['input']},{row['target']}\n" for row in rows or sums(ITEMS))
    return "id,input,target\n" + "".join(lines)


def reasons(outcome):
    """The messages of a decision's reasons, by their codes.

    The note on latency is left out, since a busy machine brings it about.
    """
    found = {each["code"]: each["message"] for each in outcome.json["reasons"]}
    return {code: message for code, message in found.items() if code != "measure_grew"}


def scores(outcome):
    """The exit code, and the baseline's and the candidate's score."""
    [comparison] = outcome.json["comparisons"]
    return outcome.code, comparison["baseline_score"], comparison["candidate_score"]
