"""A running daemon: its life cycle, retries, budgets, health, metrics and logs."""
