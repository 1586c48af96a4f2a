"""Prefect adapters: they run the steps of a service as the tasks of a flow."""

from benchledger._environment import silence_telemetry

silence_telemetry()  # A flow loads every library, and a Prefect or Dask worker starts here.
