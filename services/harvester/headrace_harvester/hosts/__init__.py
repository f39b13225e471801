"""The hosts in SOURCES: their globs, their turns and their status."""
