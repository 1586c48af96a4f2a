# What the settings' schema does not show: short forms, the names of checks, and scorers' arguments.
# Recording a release proves that it accepts all of this. Add to this file, and remove nothing.
models:
  app: python:app:model
judges:
  scripted: python:app:judge
alerts: {env: TEAM_ALERTS}
dashboard: {allow: example.com}
quality:
  blank_answer: {at_most: 0.5, blocks: false}
  reference_answer: {at_least: 0.5}
  wrong_answer: {}
  missing_reference: {}
  reproducible: {}
  judge_consistency: {}
  judge_agreement: {}
  judge_bias: {}
  truncation: {}
  budget: {}
  dominance.evenness: {}
  dominance.by_variance: {}
  difficulty: {}
  spread: {}
  coverage: {}
  coverage.categories: {}
  duplicates: {}
  leakage: {}
  multiple_choice: {}
benchmarks:
  default: sums.csv
  exact: {dataset: sums.csv, scorer: {name: exact, case_sensitive: true}}
  contains: {dataset: sums.csv, scorer: {name: contains, case_sensitive: true}}
  short_answer: {dataset: sums.csv, scorer: {name: short_answer}}
  numeric:
    dataset: sums.csv
    scorer: {name: numeric, absolute_tolerance: 0.5, relative_tolerance: 0.01}
  quantities: {dataset: sums.csv, scorer: {name: quantities}}
  regex: {dataset: sums.csv, scorer: {name: regex, pattern: '(\d+)'}}
  choice: {dataset: choices.jsonl, scorer: {name: choice}}
  json:
    dataset: objects.jsonl
    scorer: {name: json, schema: {type: object}, partial_credit: true, match_fields: false}
  tool_call: {dataset: calls.jsonl, scorer: {name: tool_call, exact_text: true}}
  sql:
    dataset: queries.jsonl
    limit: 1
    scorer:
      name: sql
      database: .
      database_column: database
      show_schema: false
      absolute_tolerance: 0.5
      extra_columns: true
      allow_empty: true
      max_steps: 1000000
  sql_script:
    dataset: queries.jsonl
    limit: 1
    scorer: {name: sql, script: "CREATE TABLE numbers AS SELECT 12 AS n", allow_empty: true}
  judge:
    dataset: sums.csv
    scorer: {name: judge, model: scripted, rubric: The sum is right., structured: false, timeout: 9}
  judge_panel:
    dataset: sums.csv
    scorer:
      name: judge
      models: [scripted, {id: "python:app:model"}, "python:json:dumps"]
      panel: tiebreak
      rubric: {required: [The sum.], partial: [A near miss.], fail: [No number.]}
  judge_rubric_file:
    dataset: sums.csv
    scorer: {name: judge, models: [scripted], panel: majority, rubric: {file: numbers.sql}}
  python:
    dataset: sums.csv
    scorer: {name: "python:app:is_close", sources: [numbers.sql], timeout: 9, within: 1}
  several:
    dataset: sums.csv
    scorers: [{name: exact, as: verbatim}, {name: numeric, primary: true}]
  environment:
    dataset: sums.csv
    environment: {name: "python:app:Till", sources: [numbers.sql], timeout: 9, total: 0}
  variants: {dataset: sums.csv, variants: [typos, format]}
  economics: {suite: economics, size: 2}
  support_agent: {suite: support_agent, size: 2}
  text_to_sql: {suite: text_to_sql, size: 2}
  tool_calling: {suite: tool_calling, size: 2}
