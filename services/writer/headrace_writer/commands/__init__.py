"""The commands other than `run`. `cli` imports each only when it is called."""
