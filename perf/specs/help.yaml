capability: Answering a customer's question about Tidewheel's bicycle hire from its help pages.
success: The answer that the help pages give for this customer's situation.
failure: The general rule where an exception applies, or a rule that the pages do not state.
edge_cases:
  - An exception overrides the general rule.
  - A value lies exactly on a limit.
documents: help
closed_book: true
size: 20
roles:
  designer: designer
  generator: generator
  validator: validator
  adversary: adversary
  analyst: analyst
pilot: {models: pilot, held_out: small}
limits: {budget_tokens: 600000, minutes: 120, rounds: 2}
