"""Errors, named for what happens next."""

import reprlib
from collections.abc import Iterator

QUOTE_LIMIT = 80


class HeadraceError(Exception):
    """An error whose message is written for the operator."""


class TryAgain(HeadraceError):
    """A back end cannot take the work now. The work is kept, and tried again."""


class SetAside(HeadraceError):
    """One record cannot be loaded. It becomes a reject, and its neighbours go on.

    `reason` is a metric label, so it comes from a fixed set. `detail` is for people.
    """

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class Stop(HeadraceError):
    """Only the operator can mend this. The program ends with the message."""

    exit_code = 1


class BadSettings(Stop):
    """Settings are wrong. The message has a line for each, which starts with the variable."""

    exit_code = 78


class Abandoned(Stop):
    """A back end is away during the drain. Its work is unacknowledged, so the next run does it."""


class Interrupted(Stop):
    """A signal ended a command that was meant to finish its work."""


def describe(error: BaseException) -> str:
    """Say in a phrase what went wrong, also for errors that carry no message."""
    if isinstance(error, BaseExceptionGroup):
        return describe(next(leaves(error)))
    if isinstance(error, TimeoutError):
        return str(error) or "no answer in time"
    return str(error) or type(error).__name__


def leaves(error: BaseException) -> Iterator[BaseException]:
    """The errors that task groups wrapped, however deeply."""
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error


def quote(value: object) -> str:
    """Show a user's value in a message: escaped, and short."""
    # Unlike repr, reprlib takes any depth of nesting.
    text = repr(value[: QUOTE_LIMIT + 1]) if isinstance(value, str | bytes) else reprlib.repr(value)
    return text if len(text) <= QUOTE_LIMIT else f"{text[:QUOTE_LIMIT]}…"
