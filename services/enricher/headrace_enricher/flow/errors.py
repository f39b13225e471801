"""The enricher's own errors, named for what happens next."""

from headrace.errors import HeadraceError, SetAside, Stop, TryAgain

WRONG_REQUEST = (400, 401, 403, 404, 405)


class TooLarge(SetAside, ValueError):
    """A reply is past a limit, so ask for less.

    It is a ValueError since the search client takes any other error for a dead node.
    """

    def __init__(self, detail: str) -> None:
        super().__init__("too_large", detail)


class StartOver(Stop):
    """The index or the database is no longer the one that the work began on."""


class Stuck(TryAgain):
    """Writes fail for no clear reason. Only newer ones can show whether the index is at fault."""


def refusal(status: int, message: str, *, once: bool) -> HeadraceError:
    """A daemon waits for the operator to mend a login or a name. A command says so at once."""
    return Stop(message) if once and status in WRONG_REQUEST else TryAgain(message)
