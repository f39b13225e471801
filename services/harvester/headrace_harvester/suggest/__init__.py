"""`suggest`: from the logs on the hosts to routes that load them. Start reading at `command.py`.

survey (lists, and takes samples) -> sorting (a kind for each log) -> coverage (a route's globs)
-> routes (its other keys) -> trial (the samples, through the file as it is printed).
"""
