"""The ActiveMQ Artemis broker."""

from collections.abc import Sequence
from pathlib import Path

from headrace_sandbox import maven
from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.broker import Broker
from headrace_sandbox.servers.java import CONSOLE_LOG, JavaServer

_BROKER = """\
<configuration xmlns="urn:activemq"><core xmlns="urn:activemq:core">
  <name>sandbox</name>
  <security-enabled>false</security-enabled>
  <jmx-management-enabled>false</jmx-management-enabled>
  <journal-type>NIO</journal-type>
  <journal-pool-files>10</journal-pool-files>
  <max-disk-usage>-1</max-disk-usage>
  <acceptors><acceptor name="mqtt">tcp://{address}?{options}</acceptor></acceptors>
  <address-settings><address-setting match="#">
    <auto-delete-queues>false</auto-delete-queues>
    <auto-delete-addresses>false</auto-delete-addresses>
  </address-setting></address-settings>
</core></configuration>"""


class Artemis(Broker, JavaServer):
    """As `artemis create --allow-anonymous` sets it up, with the MQTT listener alone.

    `config` holds that listener's options, such as `serverKeepAlive=5`. Its queues have no limit,
    so `stock` changes nothing. UNSUBSCRIBE drops what is queued for that filter.
    """

    def __init__(self, *, stock: bool = False, config: Sequence[str] = ()) -> None:
        self._home = maven.unpacked("org.apache.activemq:apache-artemis:2.40.0:tar.gz:bin")
        super().__init__()
        self._make_folder("etc")
        options = ";".join(["protocols=MQTT", *config])
        broker = self._write(
            "etc/broker.xml", _BROKER.format(address=f"{HOST}:{self.port}", options=options)
        )
        schema = 'xmlns="http://activemq.apache.org/schema"'  # a name, never fetched
        self._write(
            "etc/bootstrap.xml",
            f'<broker {schema}><jaas-security domain="activemq"/>',
            f'<server configuration="file:{broker}"/></broker>',
        )
        self._write("etc/management.xml", f"<management-context {schema}/>")
        self._write(
            "etc/log4j2.properties",
            *CONSOLE_LOG,
            "logger.audit.name = org.apache.activemq.audit",
            "logger.audit.level = off",
        )

    def _command(self) -> list[str | Path]:
        return self._java(
            f"-Dartemis.home={self._home}",
            f"-Dartemis.instance={self.folder}",
            "-Dlog4j2.disableJmx=true",
            *("-cp", self._home / "lib/artemis-boot.jar"),
            *("org.apache.activemq.artemis.boot.Artemis", "run"),
        )
