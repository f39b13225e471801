"""`explain` for sync: the source -> the rules -> what the index should hold -> what it does."""

import json
from collections.abc import Iterator

from headrace.cli.output import of_route
from headrace.documents.paths import Document
from headrace.errors import SetAside, quote
from headrace.redaction import printable
from headrace.runtime.lifecycle import Run
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.rules.omissions import omitted
from headrace_enricher.rules.selection import NO_KEY, NOT_SELECTED, Selection, Skipped
from headrace_enricher.search import Hit, Paging, Shape, scan
from headrace_enricher.search.partial import changes
from headrace_enricher.search.room import Room
from headrace_enricher.servers import Servers, connect
from headrace_enricher.settings import STAMP, EnricherSettings, path_of
from headrace_enricher.sync import target
from headrace_enricher.sync.checkpoint import Checkpoint, checkpoint_id
from headrace_enricher.sync.claims import from_database
from headrace_enricher.sync.mapping import leaves, unlisted_fields
from headrace_enricher.sync.plans import Joined, Plan, plans
from headrace_enricher.sync.projection import LONGEST_ID, Indexable, Projection

MOST_SHOWN = 20


def say(subject: str, finding: str) -> None:
    print(printable(of_route(f"{subject}: {finding}")))


def show(subject: str, finding: str, document: Document) -> None:
    say(subject, finding)
    for line in json.dumps(document, indent=2, ensure_ascii=False).split("\n"):
        print(f"  {printable(line)}")


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


async def explain(settings: EnricherSettings, run: Run, wanted: str) -> None:
    """`wanted` is an id in CouchDB or in the index. Raises `Stop` if a server stays away."""
    async with connect(settings, run) as servers:
        await servers.couch.info()
        shape = await target.find(settings, servers.search)
        try:
            await _Explanation(settings, servers, shape).tell(wanted)
        except (TooLarge, RecursionError) as error:
            say("verdict", f"rejected as too_large: it or its copy in the index is {error}")


class _Explanation:
    def __init__(self, settings: EnricherSettings, servers: Servers, shape: Shape | None) -> None:
        self._settings, self._shape = settings, shape
        self._couch, self._search, _ = servers
        unlisted = unlisted_fields(shape, settings.couch_db) if shape else None
        self._projection = Projection(settings, unlisted or ())

    async def tell(self, wanted: str) -> None:
        database, couch_id = self._settings.couch_db, wanted
        found = await self._couch.find([wanted])
        if wanted not in found.documents and (source := await self._source_of(wanted)) != wanted:
            couch_id, found = source, await self._couch.find([source])
        plan = None
        if document := found.documents.get(couch_id):
            [plan] = await plans(self._projection, self._couch, [document])
            self._tell_source(document)
            for joined in plan.joins:
                self._tell_join(joined)
        elif couch_id in found.tombstones:
            say("source", f"{quote(couch_id)} was deleted from {database}")
        else:
            say("source", f"{database} has no document {quote(couch_id)} that sync reads")
        if plan and plan.source and isinstance(plan.reading, Indexable):
            verdict = await self._compared(plan.reading, plan.source)
        else:
            is_deleted = couch_id in found.tombstones
            verdict = await self._left_out(couch_id, document, plan, is_deleted)
        say("verdict", verdict)

    def _tell_source(self, document: Document) -> None:
        """What OMIT keeps out of the index stays out of a terminal and its logs too."""
        paths = {text: path_of(text) for text in self._settings.omit}
        shown = omitted(document, list(paths.values()))
        show("source", f"{quote(document['_id'])} in {self._settings.couch_db}", shown)
        if taken := [text for text, path in paths.items() if omitted(document, [path]) != document]:
            say("omit", f"ENRICHER_OMIT leaves out {', '.join(taken)}, here too")
        if self._settings.mapped_fields:
            say("fields", f"ENRICHER_FIELDS keeps only {', '.join(self._settings.mapped_fields)}")

    def _tell_join(self, joined: Joined) -> None:
        name, key, parent_ids, missing = joined
        parents = [
            f"{quote(each)} ({'missing' if each in missing else 'found'})"
            for each in dict.fromkeys(parent_ids)
        ]
        if not parents:
            say(f"join {name}", f"{key} gives no key, so there is no parent")
        else:
            say(f"join {name}", f"{key} leads to {_some(parents)}")

    async def _compared(self, indexable: Indexable, ours: Document) -> str:
        index, index_id = self._settings.es_index, indexable.index_id
        hit = await self._hit(index_id)
        stamp = self._projection.stamp(hit.source) if hit else None
        if stamp and stamp.couch_ids[0] == indexable.couch_id:
            rivals = stamp.couch_ids[1:]
            ours[STAMP] |= {"rivals": rivals} if rivals else {}
        merged = self._projection.merged(hit.source, ours) if hit else ours
        show("should hold", f"{quote(index_id)} in {index}", _unstamped(merged))
        self._tell_held(hit)
        if stamp and await self._loses_to(stamp.couch_ids[0], indexable):
            return (
                f"rejected as duplicate_id: {quote(stamp.couch_ids[0])} has the id"
                f" {quote(index_id)} too, and comes first (ENRICHER_{self._id_setting})"
            )
        if hit and not (differences := changes(hit.source, merged)):
            return "the index holds what it should"
        if hit and not stamp and not (self._settings.adopt and STAMP not in hit.source):
            return (
                "another writer's document has this id, and sync leaves it alone: ENRICHER_ADOPT"
                " takes over one that has no stamp"
            )
        if refusal := await self._refusal(merged):
            return refusal
        lag = await self._lag(indexable.share_key)
        if not hit:
            return f"missing: {lag}"
        return f"stale in {_some(sorted(differences.keys() - {STAMP}) or ['its stamp'])}: {lag}"

    async def _left_out(
        self, couch_id: str, document: Document | None, plan: Plan | None, is_deleted: bool
    ) -> str:
        say("should hold", "nothing new" if plan and type(plan.reading) is SetAside else "nothing")
        hit = await self._stamped(couch_id) or await self._hit(couch_id)
        self._tell_held(hit)
        stamp = self._projection.stamp(hit.source) if hit else None
        is_ours = stamp is not None and stamp.couch_ids[0] == couch_id
        if plan and isinstance(fault := plan.reading, SetAside):
            stays = ", and the index keeps its last version" * is_ours
            return f"rejected as {fault.reason}{self._cause(fault)}: {fault.detail}{stays}"
        if plan and document and isinstance(plan.reading, Skipped):
            verdict = f"not indexed, since {self._why_skipped(plan.reading, document)}"
        elif couch_id.startswith("_"):
            verdict = "not indexed, since design documents and local ones never are"
        else:
            verdict = f"not indexed, since it {'was deleted' if is_deleted else 'has no source'}"
        if stamp and is_ours:
            return f"{verdict}. The one in the index is surplus: {await self._lag(stamp.share_key)}"
        return f"{verdict}. The one in the index is not from it, and stays" if hit else verdict

    def _why_skipped(self, skipped: Skipped, document: Document) -> str:
        settings = self._settings
        if skipped is NO_KEY:
            if (value := self._projection.by_key.read_key(document)) in (None, ""):
                return f"it has no {settings.key_text}, which is ENRICHER_KEY_FIELD"
            return f"ENRICHER_KEY_PATTERN finds no key in {quote(value)} (ENRICHER_KEY_FIELD)"
        if skipped is not NOT_SELECTED:
            return f"it meets ENRICHER_SKIP: {as_json(settings.skip)}"
        unmet = dict(_unmet(settings, document)) or settings.select
        return f"it does not meet ENRICHER_SELECT: {as_json(unmet)}"

    def _cause(self, fault: SetAside) -> str:
        """The setting, where the reason does not name it."""
        if fault.reason == "bad_id":
            return f" (ENRICHER_{self._id_setting})"
        if fault.detail.startswith("join "):
            return " (ENRICHER_JOINS)"
        return " (ENRICHER_KEY_FIELD)" * (fault.reason == "bad_key")

    @property
    def _id_setting(self) -> str:
        return "ID_FIELD" if self._settings.id_field or self._settings.is_general else "KEY_FIELD"

    def _tell_held(self, hit: Hit | None) -> None:
        if hit:
            show("holds", f"{quote(hit.id)} in {hit.index_name}", _unstamped(hit.source))
        elif self._shape:
            say("holds", "nothing")
        else:
            say("holds", f"nothing, since there is no index {self._settings.es_index} yet")

    async def _refusal(self, source: Document) -> str | None:
        if not (shape := self._shape):
            return None
        room = Room(shape)
        if objection := room.objection(room.newcomers(source)):
            return f"rejected as too_many_fields: {objection}"
        if lacking := sorted({p for p, _ in leaves(_unstamped(source)) if shape.refuses_field(p)}):
            problem: str | None = f"its strict mapping lacks {_some(lacking)}"
        elif shape.has_pipeline:  # it may add a field
            return None
        else:
            # Even a write that is never stored maps its new fields, so those stay out of it.
            mapped = {
                name: value
                for name, value in source.items()
                if not room.newcomers({name: value})
                and all(shape.covers(path) for path, _ in leaves({name: value}))
            }
            problem = await self._search.objection(shape.name, mapped)
        remedy = "mend the document, or ENRICHER_MAPPING and run `rebuild`"
        return problem and f"rejected as refused by {shape.name} ({problem}): {remedy}"

    async def _lag(self, share_key: str) -> str:
        """Why the index is not right yet."""
        settings = self._settings
        if not self._projection.keys.is_ours(share_key):
            return f"it is another replica's work, since ENRICHER_SHARE is {settings.share}"
        hit = await self._search.load(settings.checkpoint_index, checkpoint_id(settings))
        if not (self._shape and hit and (checkpoint := Checkpoint.unsealed(hit.source))):
            return "sync has not run yet"
        if objection := checkpoint.objection(
            settings, await self._couch.info(), [self._shape.uuid]
        ):
            return f"sync has not run since {objection.reason}"
        if any(checkpoint.ranges):
            return "the snapshot is not loaded yet"
        feed = await self._couch.changes(checkpoint.sequence, 1, wait=False)
        if feed.rows or checkpoint.parents_waiting:
            return "sync has changes yet to apply"
        return "sync has caught up, so see its log for a reject or a hold, and `verify --repair`"

    async def _loses_to(self, other_id: str, indexable: Indexable) -> bool:
        if other_id >= indexable.couch_id:
            return False
        documents = await self._couch.documents([other_id])
        other = (await self._projection.read(documents.values())).get(other_id)
        return isinstance(other, Indexable) and other.index_id == indexable.index_id

    async def _source_of(self, index_id: str) -> str:
        hit = await self._hit(index_id)
        stamp = self._projection.stamp(hit.source) if hit else None
        return stamp.couch_ids[0] if stamp else index_id

    async def _hit(self, index_id: str) -> Hit | None:
        if not self._shape or len(index_id.encode()) > LONGEST_ID:
            return None
        return (await self._search.get(self._shape.name, [index_id])).get(index_id)

    async def _stamped(self, couch_id: str) -> Hit | None:
        """What came from this document, under whatever id."""
        if not (shape := self._shape):
            return None
        stamps = (
            from_database(shape, self._settings.couch_db),
            shape.any_of(f"{STAMP}.id", [couch_id]),
        )
        pages = scan(
            self._search, shape.name, [shape], {"bool": {"filter": stamps}}, [Paging(False, 9)]
        )
        ids = [hit.id async for page in pages for hit in page.hits]
        return await self._hit(ids[0]) if ids else None


def _unmet(settings: EnricherSettings, document: Document) -> Iterator[tuple[str, object]]:
    for name, test in (settings.select or {}).items():
        alone = settings.model_copy(update={"select": {name: test}, "skip": None})
        if Selection(alone).left_out([document]):
            yield name, test


def _unstamped(source: Document) -> Document:
    return {name: value for name, value in source.items() if name != STAMP}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_SHOWN:,} more" if len(names) > MOST_SHOWN else ""
    return ", ".join(names[:MOST_SHOWN]) + more
