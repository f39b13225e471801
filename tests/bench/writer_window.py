"""The writer under a window of 20, beside clients that do nothing but the round trip."""

from functools import partial

from headrace_writer.spool.file import emptied_mark
from tests.bench import writer
from tests.bench.lab import new_name
from tests.bench.trial import Case, Contestant

VERSION = "3.1.1"  # it has no way to ask Mosquitto for more than its default of 20


def ours(lab, size):
    # Under MQTT 3.1.1 the session that we prepared would look like that of a lost spool.
    (state := lab.folder / new_name()).mkdir()
    emptied_mark(state / f"{writer.CLIENT}.spool").touch()
    return writer.ours(lab, size, mqtt_version=VERSION, state_dir=state)


CASES = {
    "writer-window-of-20": Case(
        100_000,
        {
            "headrace": Contestant(ours),
            "ceiling-broker": Contestant(partial(writer.broker_ceiling, how=[VERSION])),
            "ceiling-sync": Contestant(partial(writer.broker_ceiling, how=[VERSION, "durable"])),
        },
    )
}
