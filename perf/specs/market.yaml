capability: >
  Following a small economic simulation over several periods, in which traders hold cash and goods. It
  covers auctions, posted-price markets with stock limits, credit with interest, and taxes and transfers.
success: The exact quantity, price or balance at the end, rounded as the question asks.
failure: A rule applied in the wrong order, or a limit on cash or stock that is overlooked.
edge_cases:
  - A buyer runs out of cash before her demand is met.
  - Two bids are tied, and a stated rule breaks the tie.
size: 20
per_template: 2
scorer: numeric
roles:
  designer: designer
  generator: generator
  validator: validator
  adversary: adversary
  analyst: analyst
pilot: {models: pilot, held_out: small}
limits: {budget_tokens: 600000, minutes: 120, rounds: 2}
