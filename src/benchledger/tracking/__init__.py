"""Passes on what the ledger records: runs to MLflow, and alerts to people."""

from benchledger._environment import silence_telemetry

silence_telemetry("mlflow", "litellm")  # MLflow may load LiteLLM to price a trace.
