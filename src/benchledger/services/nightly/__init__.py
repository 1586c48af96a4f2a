"""The rules of a night: what it runs, its steps, its summary and its alerts. Prefect is above."""
