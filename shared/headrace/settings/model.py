"""The classes that settings are declared with, and the settings that every daemon has."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from headrace.settings.fields import Duration, Secret


class WrongSetting(ValueError):
    """Raised by a validator that spans several fields, to name the one that has to change."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def setting(default: object, meaning: str, **limits: Any) -> Any:
    """Declare a setting. Its default is written as a user would type it, or `...` for none."""
    return Field(default, description=meaning, **limits)


@dataclass(frozen=True)
class Variable:
    """One environment variable, without its prefix."""

    path: tuple[str, ...]
    meaning: str
    default: str | None
    required: bool
    secret: bool
    is_structured: bool  # a list or an object, which a route may give as TOML
    has_logins: bool  # such as a URL, which is shown with its secrets masked

    @property
    def name(self) -> str:
        return "_".join(self.path).upper()


class Group(BaseModel):
    """Settings under one name: `url` in a group `db` is the variable `DB_URL`."""

    model_config = ConfigDict(
        frozen=True, validate_default=True, hide_input_in_errors=True, defer_build=True
    )

    @classmethod
    def variables(cls, *path: str, server: str = "") -> Iterator[Variable]:
        for name, field in cls.model_fields.items():
            kind, meaning = field.annotation, field.description or ""
            if field.exclude:
                continue
            if isinstance(kind, type) and issubclass(kind, Group):
                yield from kind.variables(*path, name, server=meaning)
                continue
            default = None if field.is_required() else field.default
            yield Variable(
                path=(*path, name),
                meaning=meaning.replace("{server}", server),
                default=str(default).lower() if isinstance(default, bool) else _text(default),
                required=field.is_required(),
                secret=_holds_secret(kind),
                is_structured=_holds_structure(kind),
                has_logins=not field.repr,
            )


def _text(default: object) -> str | None:
    return None if default in (None, "") or not isinstance(default, str | int) else str(default)


def _holds_secret(kind: object) -> bool:
    return kind is SecretStr or any(_holds_secret(inner) for inner in get_args(kind))


def _holds_structure(kind: object) -> bool:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return True
    return get_origin(kind) in (list, tuple, dict) or any(map(_holds_structure, get_args(kind)))


AnyCase = BeforeValidator(lambda text: text.strip().lower())
Port = Annotated[
    Annotated[int, Field(ge=1, le=65535)] | None,
    BeforeValidator(lambda text: None if str(text).strip().lower() == "off" else text),
    Field(description="Port of /metrics, /healthz and /readyz, or off"),
]


class Settings(Group):
    """What every command has. A command that needs no server declares a subclass of this."""

    prefix: ClassVar[str]
    # The variables that a route cannot set, since all routes share what they tune.
    of_process: ClassVar[tuple[str, ...]] = (
        *("ROUTES", "LOG_LEVEL", "LOG_FORMAT", "HTTP_HOST", "HTTP_PORT", "SHUTDOWN_TIMEOUT"),
    )
    # The variables that default to a route's name, whatever the environment says.
    named_after_route: ClassVar[tuple[str, ...]] = ()

    route: str = Field("", exclude=True)  # empty without ROUTES
    inherited: frozenset[str] = Field(frozenset(), exclude=True)  # what a route has from variables
    routes: Secret | None = setting(
        None, "TOML with a table for each route, usually given as ROUTES_FILE"
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = setting(
        "info", "debug, info, warning or error"
    )
    log_format: Annotated[Literal["auto", "text", "json"], AnyCase] = setting(
        "auto", "text or json; auto is text on a terminal"
    )

    @classmethod
    def defaults_under(cls, given: Callable[[str], str | None]) -> dict[str, str]:
        """For `settings` to show: by variable, the defaults that other variables have changed."""
        return {}

    def claims(self) -> dict[Hashable, tuple[str, str]]:
        """What no other route may share: each with the variable to change, and its name."""
        return {}

    def clash(self, other: Self) -> tuple[str, str] | None:
        """Where `claims` can't say why two routes don't go together: the variable, and why."""
        return None


class DaemonSettings(Settings):
    """What every command that talks to a server has."""

    http_host: str = setting("127.0.0.1", "Address of /metrics, /healthz and /readyz")
    http_port: Port = None
    shutdown_timeout: Duration = setting(
        "25s", "Longest time to finish work after SIGTERM or Ctrl-C"
    )
    retry_budget: Duration = setting(
        "60s", "How long a command retries a back end; run without --once never gives up"
    )
