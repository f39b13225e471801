"""What the servers that run on a JVM share."""

from pathlib import Path

from headrace_sandbox.servers.base import Server

# A test's server lives for minutes, so the optimizing compiler would cost more than it gains.
QUICK_START = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
CONSOLE_LOG = (  # for log4j2.properties
    "appender.console.type = Console",
    "appender.console.name = console",
    "appender.console.layout.type = PatternLayout",
    "appender.console.layout.pattern = %d{ISO8601} %p %c{1} %m%n",
    "rootLogger.level = info",
    "rootLogger.appenderRef.console.ref = console",
)


class JavaServer(Server):
    package = "java"

    def _java(self, *arguments: str | Path, heap: str = "512m") -> list[str | Path]:
        return [
            self.prefix / "lib/jvm/bin/java",
            *QUICK_START,
            "-Xms128m",
            f"-Xmx{heap}",
            f"-Djava.io.tmpdir={self.folder}",
            "-Djava.net.preferIPv4Stack=true",
            "--enable-native-access=ALL-UNNAMED",
            "--sun-misc-unsafe-memory-access=allow",
            *arguments,
        ]

    def _launcher(self, name: str) -> Path:
        """A copy of the source file that starts a library as a server, for the server's user."""
        return self._write(name, Path(__file__).with_name(name).read_text())
