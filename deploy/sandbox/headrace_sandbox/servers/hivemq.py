"""The HiveMQ broker, in its Community Edition."""

from collections.abc import Sequence
from pathlib import Path

from headrace_sandbox import maven
from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.broker import Broker
from headrace_sandbox.servers.java import JavaServer

_LONG_QUEUE = "<queued-messages><max-queue-size>1000000</max-queue-size></queued-messages>"
_OPENED = ("java.lang", "java.nio", "sun.nio.ch", "jdk.internal.misc")


class HiveMQ(Broker, JavaServer):
    """It queues a million messages for a session or, with `stock`, 1,000.

    `config` holds elements of config.xml's `<mqtt>`, such as
    `<keep-alive><max-keep-alive>5</max-keep-alive></keep-alive>`.
    """

    def __init__(self, *, stock: bool = False, config: Sequence[str] = ()) -> None:
        self._jars = maven.class_path("com.hivemq:hivemq-community-edition-embedded:2025.5")
        super().__init__()
        self._make_folder("extensions")
        self._write(
            "config.xml",
            "<hivemq><listeners><tcp-listener>",
            f"<port>{self.port}</port><bind-address>{HOST}</bind-address>",
            "</tcp-listener></listeners>",
            *("<mqtt>", "" if stock else _LONG_QUEUE, *config, "</mqtt>"),
            "<anonymous-usage-statistics><enabled>false</enabled></anonymous-usage-statistics>",
            "</hivemq>",
        )
        self._write(
            "logback.xml",
            '<configuration><appender name="out" class="ch.qos.logback.core.ConsoleAppender">',
            "<encoder><pattern>%d %p %m%n</pattern></encoder></appender>",
            '<root level="INFO"><appender-ref ref="out"/></root></configuration>',
        )

    def _command(self) -> list[str | Path]:
        return self._java(
            "-Dlogback.configurationFile=logback.xml",
            *(f"--add-opens=java.base/{each}=ALL-UNNAMED" for each in _OPENED),
            *("-cp", self._jars, self._launcher("HiveMQLauncher.java")),
        )
