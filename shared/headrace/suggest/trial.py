"""The sample goes through the routes as they are printed, so that what is said of them is true."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import click

from headrace.errors import SetAside
from headrace.settings import Environment, Settings
from headrace.settings.routes import load_routes, read_routes
from headrace.suggest.proposals import DOUBT, Proposal, Suggestion, routes_file
from headrace.suggest.sampling import say
from headrace.suggest.secrets import shown

Model = TypeVar("Model", bound=Settings)

PREVIEWED_ROWS = 2


def settings_of(
    proposals: Sequence[Proposal],
    environment: Environment,
    model: type[Settings],
    part: type[Model],
    stand_ins: Mapping[str, str] | None = None,
) -> list[Model]:
    """What `run` would have, under the user's variables. Raises `BadSettings`.

    `model` has all of the daemon's settings, and `part` those that the trial needs. `stand_ins`
    are values for required variables that the user has not set, by name without the prefix.
    """
    prefixed = {model.prefix + name: value for name, value in (stand_ins or {}).items()}
    variables = {name: value for name, value in prefixed.items() if not environment.has(name)}
    variables |= environment.variables
    variables[f"{model.prefix}ROUTES"] = routes_file(Suggestion(list(proposals)))
    return load_routes(read_routes(Environment(variables), model), part)


@dataclass
class Trial:
    """What became of one route's sample."""

    unit: str = "rows"
    loaded: int = 0
    skipped: int = 0
    rejects: Counter[str] = field(default_factory=Counter)  # by reason
    first_reject: str = ""
    preview: list[str] = field(default_factory=list)

    @property
    def rejected(self) -> int:
        return self.rejects.total()

    def load(self, rows: Iterable[Mapping[str, object]]) -> None:
        for row in rows:
            self.loaded += 1
            if len(self.preview) < PREVIEWED_ROWS:
                cells = ((name, value) for name, value in row.items() if value is not None)
                self.preview.append(" ".join(f"{n}={shown(n, value)}" for n, value in cells))

    def reject(self, fault: SetAside) -> None:
        self.rejects[fault.reason] += 1
        self.first_reject = self.first_reject or fault.detail

    def report(self, proposal: Proposal) -> None:
        """In the route's comments, and with the preview on standard error."""
        line = f"{self.loaded:,} {self.unit}, {self.rejected:,} rejected, {self.skipped:,} skipped"
        proposal.about.append(f"The sample gives {line}.")
        # Not by `say`, which would take what follows `auth:` for a secret.
        click.echo(f"route {proposal.name}: {line}", err=True)
        if self.rejects:
            proposal.about.append(f"{DOUBT}: the first reject says: {self.first_reject}")
            say(f"  first reject: {self.first_reject}")
        for row in self.preview:
            say(f"  {row}")
