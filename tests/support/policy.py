"""A long policy and customers' messages, in the layouts in which items share a text."""

from random import Random

from benchledger.domain.items import Item

POLICY = """\
Customers of Harbour Bank may hold one main card and two spare cards on each account. A new \
card is posted within 3 working days, and it must be activated in the app before its first use. \
We replace a lost or stolen card free of charge once a year, and any further replacement costs \
6 pounds.
Payments that are still pending cannot be cancelled by our staff. A payment that the customer \
does not recognise must be reported within 60 days, and we then refund it while the case is \
examined. Refunds from a shop usually reach the account within 10 working days.
Cash withdrawals are free up to 200 pounds a month, and a fee of 2 percent applies above that \
amount. If a machine keeps the card or pays out too little, the customer should freeze the card \
and send us the place and the time. Currency is exchanged at the market rate on weekdays, and a \
small surcharge is added at weekends.
Transfers within the country arrive on the same day, while transfers abroad can take up to 5 \
working days. A transfer that has been sent cannot be recalled unless the receiving bank \
agrees. Before an account is opened or closed, the customer must prove their identity with a \
passport or a driving licence. Staff never ask for a passcode, and they pass every complaint to \
a manager."""
QUESTION = "Which rule of the policy applies to this message, and what should the agent do next?"
MESSAGES = (
    "Hi, this is Anna. My wallet was stolen on the train 2 days ago. Can I get another card?",
    "The machine at the station gave me 40 pounds although I asked for 60.",
    "How long does a transfer to my sister in Lisbon take?",
    "There is a payment of 19 pounds on my statement that I never made",
    "How do I close my account?",
    "How do I activate my card?",
    "I returned a coat last week and the shop says that it paid me back. Where is the money?",
    "Why was the rate so poor when I bought euros on Sunday?",
    "Passcode forgotten",
)
_SYNONYMS = {
    "may": "can", "must": "has to", "posted": "mailed", "further": "additional",
    "usually": "normally", "examined": "investigated", "applies": "is due", "small": "modest",
    "arrive": "land", "agrees": "consents", "every": "each", "staff": "employees",
    "customer": "client", "within": "inside", "keeps": "retains", "prove": "confirm",
}  # fmt: skip


def reworded_policy(seed):
    """The policy with about one word in twenty replaced."""
    random = Random(seed)
    words = POLICY.split(" ")
    return " ".join(_SYNONYMS.get(w, w) if random.random() < 0.5 else w for w in words)


LAYOUTS = {
    "policy in the context": lambda text, _: {"context": POLICY, "input": text},
    "policy pasted before": lambda text, _: {"input": f"{POLICY}\n\nCustomer: {text}"},
    "policy pasted after": lambda text, _: {"input": f'A customer writes "{text}" {POLICY}'},
    "message in the context": lambda text, _: {
        "context": f"{POLICY}\nMessage: {text}",
        "input": QUESTION,
    },
    "policy reworded": lambda text, n: {"input": f"{reworded_policy(n)}\n{text}\n{QUESTION}"},
}


def under_policy(layout, messages, prefix="i"):
    return [
        Item(id=f"{prefix}{n}", target=("1",), **LAYOUTS[layout](text, f"{prefix}{n}"))
        for n, text in enumerate(messages)
    ]
