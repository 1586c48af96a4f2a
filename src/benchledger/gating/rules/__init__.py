"""The gate's rules: when each check holds, fails or is undecided. `decision` combines them."""
