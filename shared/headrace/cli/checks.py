"""The report of `check`: a line for each finding, with its remedy."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from headrace.cli.output import of_route
from headrace.errors import HeadraceError, describe, leaves
from headrace.redaction import printable, redact
from headrace.runtime.series import current_route

DEADLINE = 20.0


class Report:
    """Routes are checked side by side, so a route's lines are printed together at its end."""

    def __init__(self) -> None:
        self.failures = 0
        self._held: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        print("".join(self._held), end="", flush=True)

    def ok(self, subject: str, finding: str) -> None:
        self._print("ok", subject, finding)

    def warn(self, subject: str, finding: str) -> None:
        self._print("warn", subject, finding)

    def fail(self, subject: str, finding: str) -> None:
        self.failures += 1
        self._print("FAIL", subject, finding)

    @asynccontextmanager
    async def step(
        self, subject: str, remedy: str, deadline: float | None = DEADLINE
    ) -> AsyncIterator[None]:
        """Make an error in the block a failed line. Our own errors bring their remedy along."""
        try:
            async with asyncio.timeout(deadline):
                yield
        except Exception as group:
            error = next(leaves(group))
            if isinstance(error, ssl.SSLCertVerificationError):
                remedy = "give the server's CA in the TLS_CA setting, and use the name it certifies"
            advice = "" if isinstance(error, HeadraceError) else f": {remedy}"
            self.fail(subject, describe(error) + advice)

    def _print(self, verdict: str, subject: str, finding: str) -> None:
        line = printable(redact(f"{verdict:<4}  {of_route(subject)}: {finding}"))
        if current_route():
            self._held.append(f"{line}\n")
        else:
            print(line, flush=True)
