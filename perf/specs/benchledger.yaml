# The models of the specs in this folder. `python -m perf.relay serve FOLDER 8940` serves the roles.
models:
  designer: &relayed
    id: endpoint/designer
    api_base: http://127.0.0.1:8940/v1
    max_tokens: 4000
    timeout: 3600
    concurrency: 64
  generator: {<<: *relayed, id: endpoint/generator}
  validator: {<<: *relayed, id: endpoint/validator}
  adversary: {<<: *relayed, id: endpoint/adversary}
  analyst: {<<: *relayed, id: endpoint/analyst}
  pilot: {<<: *relayed, id: endpoint/pilot}
  small: {id: local/HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0, max_tokens: 32, timeout: 600}
