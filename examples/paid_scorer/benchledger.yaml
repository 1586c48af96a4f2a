models:
  bot: python:bot:answer
benchmarks:
  faq:
    dataset: faq.csv
    scorer: {name: "python:facts:factuality", model: gpt-4.1-mini, paid: true}
