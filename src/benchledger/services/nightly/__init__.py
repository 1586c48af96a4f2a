"""Plans and runs a night, sums it up and sends its alerts. `flows` wraps this in Prefect."""
