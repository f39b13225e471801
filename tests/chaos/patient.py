"""A daemon under faults. Any end of it or of a route that nobody asked for is an incident."""

import asyncio
import json
import signal
from contextlib import suppress

import aiohttp

from headrace_sandbox.daemon import DaemonFailed
from tests.chaos.faults import happens
from tests.chaos.schedule import Fault
from tests.harvester.support import toml

SHUTDOWN_TIMEOUT = 5
HANG = 45  # seconds after SIGTERM


class Patient:
    """A lone one gets its only route's settings as variables, and any other a routes file."""

    def __init__(self, name, daemon, *, is_lone):
        self.name, self.daemon, self.is_lone = name, daemon, is_lone
        self._ends, self._routes = [], {}
        daemon.settings["shutdown_timeout"] = f"{SHUTDOWN_TIMEOUT}s"

    @property
    def faults(self):
        return [
            Fault("daemon killed", self.name, self._kill, ends_daemon=True),
            Fault("daemon terminated", self.name, self._terminate, ends_daemon=True),
            Fault("daemon paused", self.name, self._pause),
        ]

    @property
    def incidents(self):
        """A fault that would end a lone process only stops a route, which then starts again."""
        stops = (line for line in self.logged('"stopped"') if line.get("concern") == "stopped")
        said = (f"{self.name}: {line['route']} stopped: {line['event']}" for line in stops)
        return [*self._ends, *dict.fromkeys(said)]

    def add_route(self, name, **settings):
        self._routes[name] = {
            key: json.dumps(value) if isinstance(value, dict) else value
            for key, value in settings.items()
        }
        self.daemon.settings |= settings if self.is_lone else {"routes": toml(self._routes)}

    def logged(self, text):
        lines = self.daemon.output.splitlines()
        return [json.loads(line) for line in lines if text in line and line.startswith("{")]

    async def start(self):
        with suppress(DaemonFailed):  # `revive` reports it
            await self.daemon.start()

    async def revive(self):
        if not self.daemon.running:
            self._note("crashed", await self.daemon.wait())
            await self.start()

    async def get_to_work(self):
        """Faults that came back to back would meet a daemon that holds nothing."""
        await happens(self.daemon.ready, within=3)
        await asyncio.sleep(0.3)
        await self.revive()  # or a kill would hide a crash

    async def stop(self):
        try:
            result = await self.daemon.terminate(HANG)
        except DaemonFailed as hang:
            self._ends.append(f"{self.name} hung at SIGTERM: {hang}")
        else:
            if result.code:
                self._note("failed at SIGTERM", result)

    async def metric(self, name):
        """None while the daemon is paused or away."""
        with suppress(aiohttp.ClientError, TimeoutError):
            return await self.daemon.metric(name)

    async def _kill(self, seconds):
        await self.daemon.kill()
        await asyncio.sleep(seconds / 4)
        await self.start()
        return True

    async def _terminate(self, seconds):
        await self.stop()
        await asyncio.sleep(seconds / 4)
        await self.start()
        return True

    async def _pause(self, seconds):
        self.daemon.signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        self.daemon.signal(signal.SIGCONT)
        return True

    def _note(self, what, result):
        self._ends.append(f"{self.name} {what}, with {result.code}:\n{result.output[-2000:]}")
