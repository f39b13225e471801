"""RabbitMQ, with its MQTT plugin."""

import time
from collections.abc import Sequence
from pathlib import Path

from headrace_sandbox.ports import HOST, is_listening
from headrace_sandbox.process import Child
from headrace_sandbox.servers.broker import Broker

_NODE = "sandbox@localhost"
_ERLANG_HOST = "{" + HOST.replace(".", ",") + "}"


class RabbitMQ(Broker):
    """`config` holds lines of rabbitmq.conf. Its queues have no limit, so `stock` changes nothing.

    It grants `$share/…` but delivers nothing to it, caps a session at a day, turns `.` in a topic
    into `/`, and sends retained messages only to filters without wildcards.
    """

    package = "rabbitmq"

    def __init__(self, *, stock: bool = False, config: Sequence[str] = ()) -> None:
        super().__init__()
        self._epmd_port, self._node_port = self._reserve_port(), self._reserve_port()
        self._write("plugins", "[rabbitmq_mqtt].")
        self._write(
            "rabbitmq.conf",
            "listeners.tcp = none",
            f"mqtt.listeners.tcp.1 = {HOST}:{self.port}",
            f"distribution.listener.interface = {HOST}",
            *config,
        )
        # Erlang would start its port mapper as a daemon, which outlives the broker.
        log = self._log_file
        epmd = Child([self.prefix / "bin/epmd"], stdout=log, stderr=log, **self._options())
        self._cleanup.callback(epmd.kill)
        while epmd.exit_code is None and not is_listening(self._epmd_port):
            time.sleep(0.01)

    def _command(self) -> list[str | Path]:
        # A node that has no name yet first tries its port on every interface.
        return [
            self.prefix / "lib/rabbitmq/sbin/rabbitmq-server",
            *("-sname", _NODE),
            *("-kernel", "inet_dist_listen_min", str(self._node_port)),
            *("-kernel", "inet_dist_listen_max", str(self._node_port)),
        ]

    def _environment(self) -> dict[str, str]:
        return {
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._epmd_port),
            # These reach the short-lived nodes that RabbitMQ starts, too.
            "ERL_AFLAGS": (
                "-start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none"
                f" -kernel inet_dist_use_interface {_ERLANG_HOST}"
            ),
            "RABBITMQ_NODENAME": _NODE,
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
        }
