"""Runs the daemons under traffic and seeded faults, then compares each sink with the traffic.

It exits with 1 if a record is lost, doubled or wrong, if a daemon crashes or hangs, if a route
stops, or if a soak shows growth. A daemon's routes share a process, but for those named `lone-`.
With TEST_CRATEDB_URL the rows go to CrateDB, and with TEST_ES_URL the documents go to that server.
A seed replays the schedule, though not the timing of the daemons.
"""

import argparse
import asyncio
import random
import sys
from pathlib import Path

from tests.chaos import campaign, report


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
    add("--faults", type=int, default=120, help="how many to schedule (%(default)s)")
    add("--pace", type=float, default=1.5, help="mean seconds between faults (%(default)s)")
    add("--soak", type=float, metavar="MINUTES", help="end no daemon, and look for leaks")
    add("--routes", nargs="+", choices=campaign.ROUTES, default=list(campaign.ROUTES))
    add(
        "--only", default="", metavar="TEXT", help="only the kinds of fault with this in their name"
    )
    add("--mqtt-version", choices=["5", "3.1.1"], default="5")
    add("--sabotage", action="store_true", help="make the writer acknowledge before it spools")
    add(
        "--restart-cratedb",
        metavar="COMMAND",
        help="gets TERM or KILL as its last argument, and returns once CrateDB answers again",
    )
    add("--patience", type=float, default=90, help="seconds to wait for progress (%(default)s)")
    add(
        "--logs",
        type=Path,
        metavar="FOLDER",
        help="keep the daemons' output here, and after a failure the ledgers and log files",
    )
    options = parser.parse_args()
    if options.faults < 1 or options.pace <= 0 or options.patience <= 0:
        parser.error("--faults, --pace and --patience must be above 0")
    if options.soak is not None and options.soak < 1:
        parser.error("--soak needs a minute or more")
    return options


def main():
    options = parse_options()
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    print(f"Seed {options.seed}\n", flush=True)
    outcome = asyncio.run(campaign.run(options))
    print(report.render(outcome))
    return 0 if outcome.passed else 1


if __name__ == "__main__":
    sys.exit(main())
