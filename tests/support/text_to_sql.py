"""A scripted model for the text_to_sql suite."""

from benchledger.suites.sampling import Draw, generate

DECLINING = "ANSWER: cannot be determined"


def solver(**draw):
    """A server's script that knows the items of this draw, and needs to be shown the schema."""
    items = generate("text_to_sql", Draw(**draw)).items

    def solve(body):
        asked = body["messages"][-1]["content"]
        item = next(item for item in items if item.input in asked)
        if item.is_unanswerable or item.context not in asked:
            return DECLINING
        return f"{item.reasoning}\n\n```sql\n{item.target[0]};\n```"

    return solve
