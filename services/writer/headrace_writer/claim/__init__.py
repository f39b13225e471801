"""Which spool and session are a route's, and what is amiss with them.

`choice` is the door: `check` and `run` both start there, so they cannot disagree. `keepers` says
which route of the file a spool belongs to, and `orphans` finds the spools that none will empty.
`claim` is the result, and keeps the note beside the spool true.
"""
