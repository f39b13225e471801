"""What the broker grants in its CONNACK, and what its refusals mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from paho.mqtt.properties import Properties

from headrace_writer.settings import BrokerEndpoint

NEVER_EXPIRES = 0xFFFFFFFF

_LOGIN = "check MQTT_USER and MQTT_PASSWORD"
_WAIT = "the broker takes no more clients for now; its log may say why"
_ELSEWHERE = "put the address that the broker's operator gives in MQTT_URL"
# By MQTT 5's reason codes, to which paho translates those of 3.1.1.
_REMEDIES = {
    0x84: "change MQTT_VERSION",
    0x85: "give another MQTT_CLIENT_ID",
    0x86: _LOGIN,
    0x87: f"{_LOGIN}, and that the broker allows this user and MQTT_CLIENT_ID",
    0x88: _WAIT,
    0x89: _WAIT,
    0x8A: "ask the broker's operator to lift the ban",
    0x8C: _LOGIN,
    0x97: _WAIT,
    0x9C: _ELSEWHERE,
    0x9D: _ELSEWHERE,
    0x9F: _WAIT,
}


def remedy_for_connack(code: int) -> str:
    return _REMEDIES.get(code, "the broker's log may say why")


@dataclass(frozen=True)
class Terms:
    """The defaults stand for MQTT 3.1.1, in which a broker states none."""

    session_expiry: int | None = None  # seconds
    has_sharing: bool = True
    has_wildcards: bool = True

    @classmethod
    def of(cls, connack: Properties) -> Self:
        """A property that is left out grants what was asked for."""
        return cls(
            getattr(connack, "SessionExpiryInterval", NEVER_EXPIRES),
            bool(getattr(connack, "SharedSubscriptionAvailable", True)),
            bool(getattr(connack, "WildcardSubscriptionAvailable", True)),
        )

    def obstacles(self, endpoint: BrokerEndpoint) -> Iterator[str]:
        """Why a writer would lose messages here, or get none. Both `check` and `run` ask."""
        if endpoint.share_group and not self.has_sharing:
            yield "the broker has no shared subscriptions: unset MQTT_SHARE_GROUP"
        if not self.has_wildcards and set("+#") & set("".join(endpoint.topics)):
            yield "the broker takes no wildcard subscriptions: name each topic in MQTT_TOPICS"
        if self.session_expiry == 0:
            yield (
                "the broker grants a session expiry of 0 s, so it queues nothing while the writer "
                "is away: allow lasting sessions there"
            )

    @property
    def session_life(self) -> str:
        if self.session_expiry is None:
            return "MQTT 3.1.1 does not say how long the broker keeps it"
        if self.session_expiry == NEVER_EXPIRES:
            return "the broker grants it with no expiry"
        span = timedelta(seconds=self.session_expiry)
        return f"the broker grants an expiry of {self.session_expiry} s ({span}) after a stop"
