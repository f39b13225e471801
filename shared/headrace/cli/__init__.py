"""The commands that all daemons have, and what they print."""
