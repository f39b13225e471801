"""What carries a host's files through the stages: when to poll, what to open, and how far."""
