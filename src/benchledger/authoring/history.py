"""Tells the generator what has been written before."""

from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.state import Order, item_text


def history_for(context: AuthoringContext, order: Order) -> dict[str, str]:
    """Returns the material on earlier candidates for the generator's prompt, by tag."""
    others = (context.state.entries[each].items for each in order.unlike)
    return {"written": "\n\n".join(item_text(items[0])[:400] for items in others if items)}
