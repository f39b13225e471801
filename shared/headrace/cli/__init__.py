"""The commands that all daemons have, and what they print."""

from headrace.runtime.memory import collect_seldom

collect_seldom()  # here, since each command imports this package before its libraries
