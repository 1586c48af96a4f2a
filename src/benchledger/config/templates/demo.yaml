# Written by `benchledger demo`, which changes the model's id for each release.
models:
  assistant:
    id: $model
    temperature: 0
    max_tokens: 20

benchmarks:
  basics:
    dataset: basics.csv
    scorer: contains

nightly:
  confirm: false  # At temperature 0 this model would only give the same answers again.
