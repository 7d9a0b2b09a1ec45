"""From the store's traffic to a suite."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.redaction.redactor import Redactor, find_personal_data
from runback_proxy.store.selection import Selection
from runback_proxy.store.splits import Place
from runback_proxy.store.store import Store
from runback_proxy.textfile import write_text
from runback_proxy.traffic import Conversation, Outcome
from runback_replay import yamlfile
from runback_replay.customers.brief import build_brief
from runback_replay.scenarios import layout
from runback_replay.scenarios.ledger import Keys, Ledger, digest
from runback_replay.scenarios.sampling import Sampling, sample
from runback_replay.scenarios.scenario import Origin, Scenario
from runback_replay.scenarios.setups import Setups, slug
from runback_replay.scenarios.splits import split
from runback_replay.scenarios.survey import survey
from runback_replay.worlds.learned.backend import Backend, learn
from runback_replay.worlds.learned.corrections import read_corrections

_SUITE_HEADER = """\
A Runback suite. Edit any file, and keep the whole folder in git: `runback mine` leaves your edits alone.
These counts are of all the traffic that was there to mine, so that reports can say what the suite covers."""
_HEADERS: dict[Outcome, str] = {
    "success": "From a conversation labelled success: a pass means that the agent got the job right.",
    "unknown": "From an unlabelled conversation: a pass means only the same result as recorded.\n"
    "Once you have checked `expect`, add `reviewed: true` under `source`.",
    "failure": "From a conversation labelled FAILURE: `expect` holds what went wrong.\n"
    "Correct it, then add `reviewed: true` under `source`.",
}
# A path in `expect` means something only in the `world` that it was written for.
_GRADED: tuple[Keys, ...] = (("world",), ("expect",))


@dataclass
class Mined:
    """What one mining did. `scenarios` holds the ids of those that it wrote or kept."""

    conversations: int = 0
    scenarios: list[str] = field(default_factory=list)
    added: int = 0
    edited: int = 0
    deleted: int = 0
    duplicates: int = 0
    unreviewed: Counter[Outcome] = field(default_factory=Counter)
    sides: Counter[str | None] = field(default_factory=Counter)
    tools: dict[str, str] = field(default_factory=dict)
    personal_data: set[str] = field(default_factory=set)


def mine(
    store: Store,
    folder: Path,
    selection: Selection,
    sampling: Sampling | None = None,
    redactor: Redactor | None = None,
) -> Mined:
    """Write a scenario for each selected conversation, and bring those from earlier up to date."""
    selected = frozenset(summary.id for summary in store.summaries(selection))
    if not selected:
        raise RunbackError(
            "No conversation matches. `runback conversations` lists them, and `runback label` sets outcomes."
        )
    if folder.exists() and not folder.is_dir():
        raise RunbackError(f"{folder} is a file, and a suite is a folder.")
    return _Mining(store, folder, redactor).run(selected, sampling or Sampling())


class _Mining:
    def __init__(self, store: Store, folder: Path, redactor: Redactor | None) -> None:
        self._store, self._folder, self._redactor = store, folder, redactor
        self._ledger = Ledger(folder)
        self._setups = Setups(self._ledger)
        self._names = set(self._ledger.scenarios.values())
        self._mined = Mined()

    def run(self, selected: frozenset[str], sampling: Sampling) -> Mined:
        ledger, mined = self._ledger, self._mined
        learned = learn(self._observed(), read_corrections(self._folder, ledger))
        self._setups.settle()
        profiles = survey(self._store.conversations(), learned.backend())
        earlier = {p.id for p in profiles if self._public_id(p.id) in ledger.scenarios}
        chosen, mined.duplicates = sample([p for p in profiles if p.id in selected], sampling, earlier)
        wanted = earlier | {profile.id for profile in chosen}
        jobs = {profile.id: profile.job for profile in profiles}
        places = split(self._store, profiles)
        mined.conversations = len(profiles)
        traffic = {"conversations": len(profiles), "jobs": dict(Counter(jobs.values()).most_common())}
        sources = {}
        try:
            ledger.write_yaml(layout.TOOLS, learned.tools_document, learned.tools_header, depth=3)
            for file, text in learned.files.items():
                write_text(self._folder / file, text)
            backend = Backend.load(self._folder)
            mined.tools = {tool: backend.kind(tool) for tool in learned.tools_document["tools"]}
            for conversation in self._store.conversations():
                key = conversation.id
                if key in wanted and (name := self._write(conversation, backend, jobs[key], places[key])):
                    sources[name] = key
            ledger.write_yaml(layout.SUITE, {"version": yamlfile.FORMAT_VERSION, **traffic}, _SUITE_HEADER)
        finally:
            # Without this, what was written before a failure or Ctrl-C would count as edited from then on.
            ledger.save()
        self._store.note_scenarios(str(self._folder.resolve()), sources)
        return mined

    def _public_id(self, conversation: str) -> str:
        return self._redactor.identifier(conversation) if self._redactor else conversation

    def _public(self, conversation: Conversation) -> Conversation:
        return self._redactor.conversation(conversation) if self._redactor else conversation

    def _observed(self) -> Iterator[Conversation]:
        for conversation in map(self._public, self._store.conversations()):
            self._setups.observe(conversation)
            # What is learned from unselected conversations goes into the suite too.
            if self._redactor is None and not self._mined.personal_data:
                self._mined.personal_data |= find_personal_data(conversation)
            yield conversation

    def _write(self, stored: Conversation, backend: Backend, job: str, place: Place) -> str | None:
        ledger, mined, conversation = self._ledger, self._mined, self._public(stored)
        name = self._name(conversation.id, job)
        file = layout.scenario_file(name)
        if ledger.was_deleted(file):
            mined.deleted += 1
            return None
        agent, context = self._setups.write(conversation)
        world, expect = backend.mine(conversation)
        scenario = Scenario(
            version=1,
            id=name,
            task=conversation.task,
            job=job,
            group=None if conversation.task else place.group,
            split=place.side,
            tags=list(conversation.tags),
            source=Origin(conversation=conversation.id, outcome=conversation.outcome),
            agent=agent,
            time=conversation.started and conversation.started.replace(microsecond=0),
            context=context,
            customer=build_brief(conversation),
            world=world,
            expect=expect,
        )
        document = scenario.model_dump(exclude_defaults=True, by_alias=True)
        document["source"]["outcome"] = conversation.outcome
        if scenario.time:
            document["time"] = scenario.time.isoformat().replace("+00:00", "Z")
        mined.added += not (self._folder / file).exists()
        edits = ledger.edits(file, depth=2)
        reviewed = bool(edits.get(("source", "reviewed")))
        settled = reviewed or any(keys[:1] in _GRADED for keys in edits)
        mined.edited += ledger.is_edited(file)
        ledger.write_yaml(file, document, _HEADERS[conversation.outcome], depth=2, keep=_GRADED * settled)
        write_text(self._folder / layout.recording_file(name), layout.dump_recording(conversation))
        mined.scenarios.append(name)
        mined.sides[place.side] += 1
        mined.unreviewed[conversation.outcome] += not reviewed
        return name

    def _name(self, conversation: str, job: str) -> str:
        """A scenario keeps its first name, since runs refer to it."""
        if conversation not in self._ledger.scenarios:
            stem, suffix = slug(job, otherwise="scenario"), digest(conversation)
            name = next(n for size in range(6, 13) if (n := f"{stem}-{suffix[:size]}") not in self._names)
            self._names.add(name)
            self._ledger.scenarios[conversation] = name
        return self._ledger.scenarios[conversation]
