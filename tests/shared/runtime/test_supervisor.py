"""A daemon's routes are started again, whatever has ended them."""

from headrace.runtime import supervisor
from headrace.runtime.lifecycle import Process
from headrace.settings import DaemonSettings


def test_a_route_that_met_a_broken_pipe_is_started_again(monkeypatch, name):
    monkeypatch.setattr(supervisor, "MEND_INTERVAL", 0.01)
    concerns = []

    async def work(settings, run):
        concerns.append(list(run.concerns))
        if len(concerns) == 1:
            raise BrokenPipeError

    route = DaemonSettings.model_construct(http_port=None, retry_budget=1, shutdown_timeout=1)
    monkeypatch.setattr(DaemonSettings, "route", property(lambda _: name), raising=False)
    supervisor.Supervisor(work, [route], Process(), once=False, side_by_side=True).execute()
    assert concerns == [[], ["stopped"]]
