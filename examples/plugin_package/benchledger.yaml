models:
  bot: acme/small
benchmarks:
  faq:
    dataset: faq.csv
    scorer: {name: brief, most_words: 10}
quality:
  no_placeholders: {blocks: true}
