"""A broker that will not be sampled."""

import pytest

from headrace_sandbox.servers import Mosquitto
from tests.writer.broker.conftest import relay  # noqa: F401

SUBACK = 0x90


@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        (
            lambda packet: packet[:-1] + b"\x87",
            "the broker refused the subscription to # (Not authorized): allow it there, or change "
            "MQTT_TOPICS",
        ),
        (
            lambda packet: None,
            ", at the subscription to #: name topics that this login may read in MQTT_TOPICS",
        ),
    ],
    ids=["refuses", "hangs up"],
)
async def test_a_refused_subscription_is_an_error(daemon, serve, relay, answer, ending):  # noqa: F811
    link = await relay(serve(Mosquitto()))
    link.to_client = lambda packet: answer(packet) if packet[0] == SUBACK else packet
    result = await daemon("writer", mqtt_url=link.url).run("suggest")
    assert (result.code, result.stdout) == (1, "")
    assert result.stderr.endswith(f"{ending}\n")
