"""Makes model calls that are budgeted and recorded, which takes both `llm` and `storage`."""
