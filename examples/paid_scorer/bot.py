"""Stands in for your application."""

REPLIES = {
    "open": "We open at 9 am.",
    "close": "We close at 6 pm.",
    "take?": "Delivery takes 3 days.",
    "cost": "Delivery is free.",
    "return": "You have 30 days.",
    "cards": "We do.",
}


def answer(prompt):
    return next((reply for cue, reply in REPLIES.items() if cue in prompt), "I do not know.")
