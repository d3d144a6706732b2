"""The agent's side of the compiled loop. The hooks are the same, and only their driver differs."""
