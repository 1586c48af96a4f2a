"""The `tool_call` scorer, which compares a model's tool calls with the accepted ones."""
