"""The Mosquitto broker."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from headrace_sandbox.certificates import Certificates
from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.broker import Broker
from headrace_sandbox.websocket_gateway import WebSocketGateway

PROJECT_CONFIG = Path(__file__).parents[3] / "mosquitto/mosquitto.conf"


class Mosquitto(Broker):
    """The project's configuration or, with `stock`, a window of 20 and a queue of 1,000.

    `.url` is always plain. `tls` adds `.tls_url`, and `websockets` adds `.ws_url` and, with `tls`,
    `.wss_url`. conda-forge's build lacks WebSockets, so a gateway does their framing.
    """

    package = "mosquitto"

    def __init__(
        self,
        *,
        stock: bool = False,
        config: Sequence[str] = (),
        passwords: Mapping[str, str] | None = None,
        tls: Certificates | None = None,
        client_certificates: bool = False,
        websockets: bool = False,
    ) -> None:
        super().__init__()
        lines = [
            "" if stock else PROJECT_CONFIG.read_text(),
            f"persistence_location {self.folder}/",
            f"allow_anonymous {'false' if passwords else 'true'}",
            *config,
        ]
        if passwords:
            logins = (f"{user}:{password}" for user, password in passwords.items())
            password_file = self._write("passwords", *logins)
            self._tool("mosquitto_passwd", "-U", password_file)
            lines.append(f"password_file {password_file}")
        if tls:
            self.tls_port = self._reserve_port()
            self.tls_url = f"mqtts://{HOST}:{self.tls_port}"
            ca, certificate, key = self._copy_certificates(tls)
            lines += [
                f"listener {self.tls_port} {HOST}",
                f"cafile {ca}",
                f"certfile {certificate}",
                f"keyfile {key}",
                f"require_certificate {'true' if client_certificates else 'false'}",
            ]
        # Listeners open in order, so all are up once this one answers.
        self._config = [*lines, f"listener {self.port} {HOST}"]
        self.further_config: Sequence[str] = ()  # for the next start

        if websockets:
            port = self._reserve_port()
            self._cleanup.callback(WebSocketGateway(port, self.port).close)
            self.ws_url = f"ws://{HOST}:{port}/mqtt"
        if websockets and tls:
            port = self._reserve_port()
            context = tls.server_context(client_certificates=client_certificates)
            self._cleanup.callback(WebSocketGateway(port, self.port, context).close)
            self.wss_url = f"wss://{HOST}:{port}/mqtt"

    def _forget_sessions(self) -> None:
        (self.folder / "mosquitto.db").unlink(missing_ok=True)

    def _command(self) -> list[str | Path]:
        config = self._write("mosquitto.conf", *self.further_config, *self._config)
        return [self.prefix / "sbin/mosquitto", "-c", config]
