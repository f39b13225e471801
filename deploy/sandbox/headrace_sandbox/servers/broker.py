"""What every MQTT broker has."""

import shutil

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.base import Server


class Broker(Server):
    """It takes MQTT 5 and 3.1.1 at `.url`, and keeps its sessions over a restart."""

    @property
    def url(self) -> str:
        return f"mqtt://{HOST}:{self.port}"

    def restart(self, *, forget_sessions: bool = False) -> None:
        self.stop()
        if forget_sessions:
            self._forget_sessions()
        self.start()

    def _forget_sessions(self) -> None:
        shutil.rmtree(self.folder / "data")
