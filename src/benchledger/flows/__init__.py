"""Prefect adapters: they run the steps of a service as the tasks of a flow."""
