"""`rebuild`: fill a new index -> carry the rest -> catch up -> block, catch up, move the alias."""

import asyncio
from collections.abc import Sequence

from headrace.errors import Stop
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace_enricher.commands.verify import walk
from headrace_enricher.rebuild import successor, switch
from headrace_enricher.rebuild.carry import Carrier
from headrace_enricher.rebuild.lease import Lease
from headrace_enricher.rebuild.progress import Steps, say
from headrace_enricher.search import Shape
from headrace_enricher.servers import Servers, connect
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync import moves
from headrace_enricher.sync.claims import Claim, from_database
from headrace_enricher.sync.mirror import Mirror
from headrace_enricher.sync.moves import Record
from headrace_enricher.sync.pipeline import sync
from headrace_enricher.sync.preconditions import checkpoints_of

# The old index is blocked once a round had no more than this to carry, or after this many rounds.
LITTLE, MOST_ROUNDS = 500, 10
MOST_SHOWN = 20


async def rebuild(settings: EnricherSettings, run: Run, *, replace: bool, to: str | None) -> None:
    """After `Stop` or a kill the alias is on one whole index, and the next run goes on."""
    async with connect(settings, run) as servers:
        await servers.couch.info()
        if not to and not await servers.search.uuids(settings.es_index):
            name = await successor.create_first(settings, servers)
            Steps(run).begin(f"filling {name}, behind the new alias {settings.es_index}")
            await sync(successor.filling(settings, name), run)
            return
        lease, resumes = await successor.begin(settings, servers, replace=replace, to=to)
        if resumes:
            say(f"going on with the rebuild into {lease.record.new}")
        [current] = await servers.search.shapes(settings.es_index)
        if current.name != lease.record.new:
            async with asyncio.TaskGroup() as tasks:
                heartbeat = tasks.create_task(_beat(lease))
                await _Rebuild(settings, run, servers, lease).run(current)
                heartbeat.cancel()
        _say_way_back(settings, lease.record)
        await lease.end()


async def _beat(lease: Lease) -> None:
    while True:
        await asyncio.sleep(moves.HEARTBEAT)
        await lease.save()


class _Rebuild:
    def __init__(
        self, settings: EnricherSettings, run: Run, servers: Servers, lease: Lease
    ) -> None:
        self._settings, self._run, self._servers, self._lease = settings, run, servers, lease
        self._filling = successor.filling(settings, lease.record.new)

    async def run(self, old: Shape) -> None:
        settings, search, lease = self._settings, self._servers.search, self._lease
        if old.uuid != lease.record.old_uuid:
            raise Stop(f"{settings.es_index} was moved meanwhile: run `rebuild` again")
        steps, new = Steps(self._run), await self._new()
        carrier = Carrier(self._filling, self._run, self._servers, lease, old, new)
        await successor.forget_checkpoints(settings, search, new)
        steps.begin(f"filling {new.name} from {settings.couch_db}")
        if not lease.record.is_created:
            await carrier.drop_spare()
        await self._catch_up()
        await self._require_any(old, new)
        steps.begin(f"carrying over what other writers have put in {old.name}")
        await carrier.carry_writes()
        if old.name == settings.es_index:
            steps.begin(f"verifying {new.name}")
            await self._verify(new)
        steps.begin("catching up")
        for _ in range(MOST_ROUNDS):
            checkpoints = await switch.true_checkpoints(settings, self._servers, old)
            await self._catch_up()
            if await carrier.carry_writes() <= LITTLE:
                break
        await carrier.carry_deletes()
        await successor.note_retirement(settings, search, old.name)

        async with switch.standstill(search, lease):
            await self._catch_up()
            await carrier.carry_writes()
            await carrier.carry_deletes()
            await switch.hand_over(settings, search, lease, checkpoints, new)
            is_kept_up = bool(await checkpoints_of(settings, search, old))
            others = await switch.move_aliases(settings, search, lease)
        _say_changes(old, await self._new(), others)
        if is_kept_up and not any(name == settings.couch_db for name, _ in checkpoints):
            say("sync last ran with other rules: start it with these, or it brings its own back")

    async def _new(self) -> Shape:
        [shape] = await self._servers.search.shapes(self._lease.record.new)
        return shape

    async def _catch_up(self) -> None:
        await sync(self._filling, self._run)
        self._require_running()
        if self._run.concerns:
            raise Stop("\n".join(self._run.concerns.values()))

    async def _require_any(self, old: Shape, new: Shape) -> None:
        """A typo in SELECT would otherwise end with every search finding nothing."""
        search, database = self._servers.search, self._settings.couch_db
        before, now = [await search.count(s.name, from_database(s, database)) for s in (old, new)]
        if before and not now and not metrics.counts(metrics.REJECTED):
            raise Stop(
                f"no document of {database} belongs in {new.name}, and {old.name} holds"
                f" {before:,}, so the alias stays: `check` says which setting leaves them out"
            )

    async def _verify(self, new: Shape) -> None:
        """The database goes on changing, so a difference counts only if `sync` cannot mend it."""
        mirror, surplus = Mirror(self._filling, self._servers, new), 0

        async def mend(claims: Sequence[Claim], only: str | None) -> None:
            nonlocal surplus
            withheld = await mirror.reconcile(claims, despite=["unselected"])
            surplus += len(withheld)

        before = metrics.counts(metrics.REJECTED)
        await self._servers.search.refresh(new.name)
        documents = await walk(self._filling, self._run, self._servers.couch, mirror, mend)
        self._require_running()
        after = metrics.counts(metrics.REJECTED)
        faults = [f"rejects ({reason})" for reason in after if after[reason] != before.get(reason)]
        if faults := faults + ["documents that have no source"] * bool(surplus):
            raise Stop(
                f"{new.name} fails `verify` for {' and '.join(faults)}, so the old index is not"
                " deleted: mend what the log or `verify` names, and run this again"
            )
        say(f"{documents:,} CouchDB documents read: 0 missing, 0 stale, 0 surplus")

    def _require_running(self) -> None:
        if self._run.stopping.is_set():
            raise Stop("interrupted before the work was done")


def _say_changes(old: Shape, new: Shape, aliases: Sequence[str]) -> None:
    changed = [
        f"{path} was mapped as {was}, and is now {field['type']}"
        for path, field in new.fields.items()
        if (was := old.fields.get(path, field)["type"]) != field["type"]
        and not path.startswith(f"{STAMP}.")
    ]
    for line in changed[:MOST_SHOWN]:
        say(line)
    if len(changed) > MOST_SHOWN:
        say(f"{len(changed) - MOST_SHOWN:,} more fields have a new type")
    if aliases:
        say(f"these aliases have moved too: {', '.join(aliases)}")


def _say_way_back(settings: EnricherSettings, record: Record) -> None:
    say(f"{settings.es_index} is now an alias of {record.new}")
    if record.old == settings.es_index:
        say("the old index was deleted, so that the alias could take its name")
        return
    route = f" --route {settings.route}" if settings.route else ""
    say(f"the old index {record.old} is kept, but no longer kept up: delete it when you are sure")
    say(f"to go back: headrace-enricher rebuild{route} --to {record.old}")
