models:
  bot:
    id: http
    url: http://127.0.0.1:8000/ask
    body: {query: "{{ input }}", product: "{{ product }}"}
    reply: {text: result.answer, passages: "result.hits[].{id: doc, text: chunk}"}
judges:
  strict: python:judge:verdict  # With a key, name a model: openai/gpt-5.4
benchmarks:
  support:
    dataset: questions.csv
    variables: [product]
    references: [relevant]
    scorers:
      - contains
      - {name: retrieval, relevant: relevant, k: 3}
      - {name: grounded, model: strict}
    gate:
      metrics: {recall: {min: 0.8}, grounded: {}, latency_p95: {max: 2}}
