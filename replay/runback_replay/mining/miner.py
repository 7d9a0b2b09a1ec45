"""From the store's traffic to a suite."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Request
from runback_proxy.recorder.privacy import scheme_of
from runback_proxy.recorder.side_calls.roles import Role
from runback_proxy.recorder.side_calls.sorting import Sorted, sort_calls
from runback_proxy.redaction.redactor import Redactor, find_personal_data
from runback_proxy.store.selection import Selection
from runback_proxy.store.splits import Place, place_of
from runback_proxy.store.store import Store
from runback_proxy.textfile import read_text
from runback_proxy.traffic import Conversation, Outcome
from runback_proxy.wire.credentials import without_credentials
from runback_replay.basics import yamlfile
from runback_replay.mining.agents import FoundAgent, Setups, slug
from runback_replay.mining.briefs import build_brief
from runback_replay.mining.expectations import Expectations
from runback_replay.mining.loose_ends import LooseEnds
from runback_replay.mining.redaction_change import RedactionChange
from runback_replay.mining.sampling import Sampling, sample
from runback_replay.mining.splits import split
from runback_replay.mining.survey import survey
from runback_replay.mining.teams import parts_of
from runback_replay.mining.tools.learner import Learned, learn
from runback_replay.specs.request_pattern import RequestPattern, find_pattern, without_given
from runback_replay.specs.scenario import Origin, Scenario
from runback_replay.suites import layout
from runback_replay.suites.ledger import Keys, Ledger, digest, read_corrections
from runback_replay.suites.staging import Staged, writing
from runback_replay.worlds.learned import memory
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.supplied import Supplied

_SUITE_HEADER = """\
A Runback suite. Edit any file, and keep the whole folder in git: `runback mine` leaves your edits alone.
To add or skip a check for a whole job or suite, create expect.yaml beside this file.
These counts are of all the traffic that was there to mine, so that reports can say what the suite covers.
`open` is how pilots count trials that could not be judged. `alike` assumes that they go alike in both arms,
and says so in the report. `worst` assumes nothing, and seldom decides once 5% of trials are open."""
_SUITE_POLICY = {"version": yamlfile.FORMAT_VERSION, "open": "alike"}
_HEADERS: dict[Outcome, str] = {
    "success": "From a conversation labelled success: a pass means that the agent got the job right.",
    "unknown": "From an unlabelled conversation: a pass means only the same result as recorded.\n"
    "Once you have checked `expect`, add `reviewed: true` under `source`.",
    "failure": "From a conversation labelled FAILURE: `expect` holds what went wrong.\n"
    "Correct it, then add `reviewed: true` under `source`.",
}
# A path in `expect` means something only in the `world` that it was written for.
_GRADED: tuple[Keys, ...] = (("world",), ("expect",))
# How much of the latest traffic `mine_one` reads: to start a suite, and to find a prompt's placeholders.
_FOR_TOOLS = 500
_FOR_PROMPTS = 50
# Somebody is waiting for a page, and another mining may take minutes.
_PATIENCE_FOR_ONE = 20.0


@dataclass
class Mined:
    """What one mining did. `scenarios` holds the ids of those that it wrote or kept."""

    conversations: int = 0
    scenarios: list[str] = field(default_factory=list)
    added: int = 0
    edited: int = 0
    deleted: int = 0
    orphans: int = 0
    duplicates: int = 0
    unreviewed: Counter[Outcome] = field(default_factory=Counter)
    sides: Counter[str | None] = field(default_factory=Counter)
    tools: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    optional: list[str] = field(default_factory=list)
    personal_data: set[str] = field(default_factory=set)
    agents: list[FoundAgent] = field(default_factory=list)
    side_calls: Sorted = field(default_factory=Sorted)
    # Scenarios that an earlier mining made of side calls, which are now removed.
    withdrawn: int = 0
    # Whether real values that the suite had were replaced throughout.
    converted: bool = False
    loose_ends: LooseEnds = field(default_factory=LooseEnds)


@dataclass
class _SideCalls:
    """The side calls in conversations. `cost` is theirs, and `total` that of all calls, where it is known."""

    calls: int = 0
    cost: float = 0
    total: float = 0
    is_priced: bool = True

    def count(self, conversation: Conversation) -> None:
        for call in conversation.calls:
            self.calls += call.side is not None
            self.cost += (call.cost or 0) if call.side else 0
            self.total += call.cost or 0
            self.is_priced &= call.cost is not None or call.error is not None

    def summary(self) -> dict[str, object]:
        share = {"side_cost_share": round(self.cost / self.total, 3)} if self.is_priced and self.total else {}
        return {"side_calls": self.calls, **share} if self.calls else {}


def mine(
    store: Store,
    folder: Path,
    selection: Selection,
    sampling: Sampling | None = None,
    redactor: Redactor | None = None,
    rulings: Mapping[str, Role] | None = None,
) -> Mined:
    """Write a scenario for each selected conversation, and bring those from earlier up to date.

    Side calls are sorted out first, since the store may be from a recorder that did not look for them.
    The suite changes in one step at the end, or not at all.
    """
    side_calls = sort_calls(store, redactor, rulings)
    selected = frozenset(summary.id for summary in store.summaries(selection))
    if not selected:
        raise RunbackError(
            "No conversation matches. `runback conversations` lists them, and `runback label` sets outcomes."
        )
    with writing(folder) as files:
        mined, sources = _Mining(store, files, redactor).run(selected, sampling or Sampling(), side_calls)
    store.note_scenarios(str(folder.resolve()), sources)
    return mined


def mine_one(store: Store, folder: Path, conversation: Conversation, redactor: Redactor | None = None) -> str:
    """Write one scenario with the suite's tools file as it is, and give its id. A deleted one comes back.

    Where there is no suite yet, its tools are learned from the latest traffic. A conversation that has no
    side of the split gets none here, as choosing one takes all the traffic; `mine` fills it in later.
    """
    with writing(folder, patience=_PATIENCE_FOR_ONE) as files:
        name = _Mining(store, files, redactor).run_one(conversation)
    store.note_scenarios(str(folder.resolve()), {name: conversation.id})
    return name


class _Mining:
    """One run of `mine` over one suite's folder."""

    def __init__(self, store: Store, files: Staged, redactor: Redactor | None) -> None:
        self._store, self._folder = store, files.folder
        self._ledger = Ledger(files.folder, files)
        self._change = RedactionChange(self._ledger, store, redactor)
        self._redactor = self._change.redactor
        # The second scheme's pseudonyms of phone numbers look like any others.
        self._unsure = {"phone"} if scheme_of(store) == 2 else set()
        self._setups = Setups(self._ledger)
        self._names = set(self._ledger.scenarios.values())
        self._mined = Mined()
        self._side_calls = _SideCalls()

    def run(
        self, selected: frozenset[str], sampling: Sampling, side_calls: Sorted
    ) -> tuple[Mined, dict[str, str]]:
        """Also gives the conversation of each scenario."""
        ledger, mined = self._ledger, self._mined
        if self._change.converts:
            self._change.begin()
            self._setups, mined.converted = Setups(ledger), True
        learned = learn(self._observed(self._store.conversations()), read_corrections(self._folder, ledger))
        self._setups.settle()
        mined.agents, mined.side_calls = self._setups.found(), side_calls
        profiles = survey(map(without_given, self._store.conversations()), learned.backend())
        earlier = {p.id for p in profiles if self._public_id(p.id) in ledger.scenarios}
        chosen, mined.duplicates = sample([p for p in profiles if p.id in selected], sampling, earlier)
        wanted = earlier | {profile.id for profile in chosen}
        jobs = {profile.id: profile.job for profile in profiles}
        places = split(self._store, profiles)
        mined.conversations = len(profiles)
        traffic: dict[str, object] = {
            "conversations": len(profiles),
            "jobs": dict(Counter(jobs.values()).most_common()),
        }
        traffic |= self._side_calls.summary()
        sources = {}
        self._withdraw(side_calls.former - jobs.keys())
        self._write_tools(learned)
        backend = self._backend()
        tools = {name: backend.rules.tool(name) for name in learned.rules.tools}
        mined.tools = {name: tool.kind for name, tool in tools.items()}
        mined.doubts = {name: tool.doubt for name, tool in tools.items() if tool.doubt}
        mined.optional = [name for name, tool in tools.items() if tool.kind == "write" and tool.optional]
        public = (without_given(self._public(each)) for each in self._store.conversations())
        expectations = Expectations(backend, public, {self._public_id(k): job for k, job in jobs.items()})
        for conversation in self._store.conversations():
            key = conversation.id
            if key in wanted and self._was_deleted(key):
                mined.deleted += 1
            elif key in wanted:
                sources[self._write(conversation, expectations, jobs[key], places[key])] = key
        ledger.write_yaml(layout.SUITE, _SUITE_POLICY | traffic, _SUITE_HEADER)
        self._change.finish(sources)
        ledger.save()
        others = set(ledger.scenarios.values()) - sources.keys()
        mined.orphans = sum(ledger.files.path(layout.scenario_file(name)).exists() for name in others)
        return mined, sources

    def run_one(self, conversation: Conversation) -> str:
        store, ledger = self._store, self._ledger
        if self._change.converts:
            raise RunbackError(
                f"{self._folder} was mined with less redaction than is on now, and its scenarios must not "
                f"differ. To convert the suite, run `runback mine {self._folder} --redact`."
            )
        is_new = not (self._folder / layout.SUITE).exists()
        latest = (summary.id for summary in store.summaries(limit=_FOR_TOOLS if is_new else _FOR_PROMPTS))
        others = [store.conversation(other) for other in latest if other != conversation.id]
        traffic = list(self._observed([*reversed(others), conversation]))
        self._setups.settle()
        if is_new:
            self._write_tools(learn(traffic, read_corrections(self._folder, ledger)))
        backend = self._backend()
        jobs = {profile.id: profile.job for profile in survey(traffic, backend)}
        expectations, job = Expectations(backend, traffic, jobs), jobs[traffic[-1].id]
        name = self._write(conversation, expectations, job, place_of(store, conversation.id))
        if is_new:
            counts = _SUITE_POLICY | {"conversations": store.count()}
            ledger.write_yaml(layout.SUITE, counts, _SUITE_HEADER)
        ledger.save()
        return name

    def _write_tools(self, learned: Learned) -> None:
        self._ledger.write_yaml(layout.TOOLS, learned.tools_document, learned.tools_header, depth=3)
        for file, text in learned.files.items():
            self._ledger.write(file, text)

    def _backend(self) -> LearnedBackend:
        """From the files as they will be."""
        tools, answers = map(self._ledger.files.path, (layout.TOOLS, memory.FILE))
        rules = (
            yamlfile.check(read_text(tools), self._folder / layout.TOOLS, Rules)
            if tools.exists()
            else Rules()
        )
        shared = memory.parse(read_text(answers), self._folder / memory.FILE) if answers.exists() else []
        return LearnedBackend(rules, shared, Supplied.load(self._folder))

    def _withdraw(self, conversations: Iterable[str]) -> None:
        """A scenario that a person has edited stays."""
        for conversation in conversations:
            name = self._ledger.scenarios.get(conversation)
            if name and self._ledger.withdraw(layout.scenario_file(name)):
                self._ledger.files.remove(layout.recording_file(name))
                del self._ledger.scenarios[conversation]
                self._mined.withdrawn += 1

    def _was_deleted(self, conversation: str) -> bool:
        name = self._ledger.scenarios.get(self._public_id(conversation))
        return name is not None and self._ledger.was_deleted(layout.scenario_file(name))

    def _public_id(self, conversation: str) -> str:
        return self._redactor.identifier(conversation) if self._redactor else conversation

    def _public(self, conversation: Conversation) -> Conversation:
        conversation = without_credentials(conversation)
        return self._redactor.conversation(conversation) if self._redactor else conversation

    def _observed(self, traffic: Iterable[Conversation]) -> Iterator[Conversation]:
        for conversation in map(self._public, traffic):
            self._setups.observe(conversation)
            self._side_calls.count(conversation)
            self._mined.loose_ends.observe(conversation)
            # What is learned from unselected conversations goes into the suite too.
            if self._redactor is None and not self._mined.personal_data:
                self._mined.personal_data |= find_personal_data(conversation) - self._unsure
            yield without_given(conversation)
        self._change.require_no_real_emails(self._mined.personal_data)

    def _write(self, stored: Conversation, expectations: Expectations, job: str, place: Place | None) -> str:
        ledger, mined, whole = self._ledger, self._mined, self._public(stored)
        conversation = without_given(whole)
        requests = self._store.requests([call.id for call in stored.calls if not call.side])
        sent = {
            c.position: requests[c.id] for c in stored.calls if c.position is not None and c.id in requests
        }
        name = self._name(conversation.id, job)
        file = layout.scenario_file(name)
        agent, context, handoffs = self._setups.write(parts_of(conversation))
        patterns = _patterns(whole, [agent, *(handoff.to for handoff in handoffs)], sent)
        world, expect = expectations.of(conversation, job)
        scenario = Scenario(
            version=yamlfile.FORMAT_VERSION,
            id=name,
            task=conversation.task,
            job=job,
            group=place.group if place and not conversation.task else None,
            split=place.side if place else None,
            tags=list(conversation.tags),
            source=Origin(conversation=conversation.id, outcome=conversation.outcome),
            agent=agent,
            time=conversation.started and conversation.started.replace(microsecond=0),
            context=context,
            handoffs=handoffs,
            customer=build_brief(conversation),
            world=world,
            expect=expect,
        )
        document = scenario.model_dump(exclude_defaults=True, by_alias=True)
        document["source"]["outcome"] = conversation.outcome
        if scenario.time:
            document["time"] = scenario.time.isoformat().replace("+00:00", "Z")
        mined.added += not ledger.files.path(file).exists()
        edits = ledger.edits(file, depth=2)
        reviewed = bool(edits.get(("source", "reviewed")))
        settled = reviewed or any(keys[:1] in _GRADED for keys in edits)
        mined.edited += ledger.is_edited(file)
        header = _HEADERS[conversation.outcome]
        keep = self._change.to_keep(name, document, header, conversation, _GRADED * settled)
        ledger.write_yaml(file, document, header, depth=2, keep=keep)
        recording = layout.dump_recording(conversation, patterns.pop(agent), patterns)
        self._change.require_same_customers(name, recording)
        ledger.write(layout.recording_file(name), recording)
        mined.scenarios.append(name)
        mined.sides[scenario.split] += 1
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


def _patterns(
    conversation: Conversation, names: Sequence[str], sent: Mapping[int, Request]
) -> dict[str, RequestPattern]:
    """How each agent built its requests. `names` has the agent of each of the conversation's parts."""
    parts = parts_of(conversation)
    starts = [part.start for part in parts]
    patterns = {}
    for name in dict.fromkeys(names):
        own = {at: request for at, request in sent.items() if names[bisect_right(starts, at) - 1] == name}
        place = names.index(name)
        patterns[name] = find_pattern(conversation, own, parts[place].view if place else None)
    return patterns
