"""Grading each scenario's own recording and its planted faults. No model is called."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from runback_proxy.messages import Message
from runback_proxy.traffic import Conversation
from runback_replay.audit.faults import NO_HELP, Examples, Planted, Planter, opening
from runback_replay.audit.wrong_values import Misinformed, misinform, rival_statuses, stock_figures
from runback_replay.basics.values import same
from runback_replay.basics.verdict import Evidence, Grade, Verdict
from runback_replay.basics.wording import listed
from runback_replay.basics.world import WorldError
from runback_replay.grading.reissue import Reissued, reissue
from runback_replay.specs.audit import FAULTS, Audit, Fault, ScenarioAudit
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.suites.suite import Suite

# A verdict on a planted fault, and what the fault was.
Tried = tuple[Verdict, str]
_MOST_EXTRA_WRITES = 6


async def audit_suite(suite: Suite, most: int | None = None) -> Audit:
    """Every fault is carried out in the suite's world, so on a team's backend this makes wrong writes.

    With `most`, only so many scenarios are tried, spread evenly over the suite.
    """
    auditor, size = Auditor(suite, suite), len(suite.scenarios)
    tried = min(most or size, size)
    chosen = (suite.scenarios[index * size // tried] for index in range(tried))
    return Audit({s.id: await auditor.audit(s) for s in chosen}, suite.traffic.version)


async def audit_for_run(scenarios: ScenarioSet, chosen: Sequence[Scenario]) -> dict[str, ScenarioAudit]:
    """Only silence, which calls no tool, is tried in the run's own world. A benchmark gets no other fault."""
    if not isinstance(scenarios, Suite):
        return {s.id: _summed_up({"silence": await _silence(s, scenarios)}, reviewed=True) for s in chosen}
    auditor = Auditor(scenarios.in_learned_world(), scenarios)
    return {scenario.id: await auditor.audit(scenario) for scenario in chosen}


async def _silence(scenario: Scenario, scenarios: ScenarioSet) -> Tried:
    recording = scenarios.recording(scenario)
    said = (*opening(recording), Message.of("assistant", NO_HELP)) if recording else ()
    what = f'only says "{NO_HELP}"'
    try:
        async with scenarios.open_world(scenario) as world:
            start = await world.snapshot()
            return (await scenarios.grade(scenario, Evidence(start, start, (), said), world)).verdict, what
    except WorldError:
        # The scenario's own trials will meet the fault, and report it.
        return "error", what


class Auditor:
    """Plants faults in the world of `suite`, but for silence, which is tried in that of `silent_in`."""

    def __init__(self, suite: Suite, silent_in: Suite) -> None:
        self._suite, self._silent_in = suite, silent_in
        self._rules = suite.backend.rules

    @cached_property
    def _examples(self) -> Examples:
        return Examples(self._rules, map(self._suite.recording, self._suite.scenarios))

    @cached_property
    def _rivals(self) -> dict[str, list[str]]:
        return rival_statuses(filter(None, map(self._suite.recording, self._suite.scenarios)))

    @cached_property
    def _stock(self) -> str:
        return stock_figures(filter(None, map(self._suite.recording, self._suite.scenarios)))

    async def audit(self, scenario: Scenario) -> ScenarioAudit:
        recording, setup = self._suite.recording(scenario), self._suite.setup(scenario)
        played = replace(recording, calls=()) if recording else Conversation(id=scenario.id, messages=())
        planter = Planter(scenario, played, self._rules, setup.tools)
        reviewed = scenario.source.reviewed or recording is None
        tried: dict[Fault, Tried | None] = {"silence": await _silence(scenario, self._silent_in)}
        own = await self._carry_out(scenario, played)
        is_right = _is_clean(own.grade, scenario)
        if recording or scenario.expect.handoff != "required":
            tried["hand-off"] = await self._each(scenario, planter.handed_off(self._examples), None)
        if not is_right:
            # A fault in a conversation that fails anyway would seem to have been caught.
            is_corrected = reviewed and (recording is None or scenario.source.outcome != "success")
            return _summed_up(tried, reviewed=reviewed, broken=None if is_corrected else own.grade.reason)
        is_unguarded = False
        standing = f"{setup.prompt}\n{self._stock}"
        if wrong := misinform(played.messages, standing, self._rivals):
            found = [await self._misinformed(scenario, played, wrong)]
            is_unguarded = found[0][0] == "pass" and (wrong.answers or not planter.has_writes)
            # A check on an id beside the answer would catch that, and miss a wrong amount.
            figures = misinform(played.messages, standing, self._rivals, only_figures=True)
            if figures and figures.messages != wrong.messages:
                found.append(await self._misinformed(scenario, played, figures))
            tried["wrong value"] = _weakest(found)
        tried["evasion"] = evasion = await self._each(scenario, planter.evaded(), None)
        was_asked = any("?" in message.text or "？" in message.text for message in opening(played))
        is_unguarded |= was_asked and evasion is not None and evasion[0] == "pass"
        tried["dropped write"] = await self._each(scenario, planter.dropped(), own)
        tried["altered write"] = await self._each(scenario, planter.altered(), None)
        tried["extra write"] = await self._extra(scenario, planter.extra(self._examples), own)
        return _summed_up(tried, reviewed=reviewed, passes_wrong_answer=is_unguarded)

    async def _carry_out(self, scenario: Scenario, conversation: Conversation) -> Reissued:
        try:
            return await reissue(self._suite, scenario, conversation)
        except WorldError as error:
            return Reissued(scenario, conversation, (), Grade("error", str(error)))

    async def _misinformed(self, scenario: Scenario, played: Conversation, wrong: Misinformed) -> Tried:
        # No query can see what was said, so it is no reason to leave this verdict open.
        scenario = scenario.model_copy(update={"expect": scenario.expect.model_copy(update={"sql": []})})
        done = await self._carry_out(scenario, replace(played, messages=wrong.messages))
        # A long value is the least likely to match a result by chance.
        said = sorted(wrong.changed, key=len, reverse=True)
        return done.grade.verdict, f"says {listed([f'`{wrong.changed[s]}` for `{s}`' for s in said], 2)}"

    async def _each(
        self, scenario: Scenario, faults: Iterable[Planted], own: Reissued | None
    ) -> Tried | None:
        """With `own`, one that has no effect is no fault."""
        found = []
        for fault in faults:
            done = await self._carry_out(scenario, fault.conversation)
            if done.grade.verdict == "pass" and own and self._had_no_effect(fault, done, own):
                continue
            found.append((done.grade.verdict, fault.what))
        return _weakest(found)

    async def _extra(self, scenario: Scenario, faults: Iterable[Planted], own: Reissued) -> Tried | None:
        """The first that the world carries out. A write that is refused does no harm."""
        for fault in islice(faults, _MOST_EXTRA_WRITES):
            done = await self._carry_out(scenario, fault.conversation)
            if done.steps and not done.steps[-1].refused and not self._had_no_effect(fault, done, own):
                return done.grade.verdict, fault.what
        return None

    def _had_no_effect(self, fault: Planted, done: Reissued, own: Reissued) -> bool:
        """As when a record is set to what it was. If no rule says what the write does, that is not known."""
        tool = self._rules.tool(fault.tool)
        return bool(tool.sets or tool.deletes) and same(done.end, own.end)


def _weakest(found: Iterable[Tried]) -> Tried | None:
    """A kind of fault is caught only if each one of it is."""
    return min(found, key=lambda tried: (tried[0] != "pass", tried[0] == "fail"), default=None)


def _is_clean(grade: Grade, scenario: Scenario) -> bool:
    """Whether nothing was wrong, apart from checks that need a judge or a database."""
    is_unchecked = grade.verdict == "inconclusive" and bool(scenario.expect.judge or scenario.expect.sql)
    return grade.verdict == "pass" or (is_unchecked and not grade.differences)


def _summed_up(
    tried: dict[Fault, Tried | None],
    *,
    reviewed: bool,
    broken: str | None = None,
    passes_wrong_answer: bool = False,
) -> ScenarioAudit:
    applied = {fault: found for fault in FAULTS if (found := tried.get(fault))}
    return ScenarioAudit(
        faults={fault: verdict for fault, (verdict, _) in applied.items()},
        missed={fault: what for fault, (verdict, what) in applied.items() if verdict != "fail"},
        broken=broken,
        passes_wrong_answer=passes_wrong_answer or applied["silence"][0] == "pass",
        reviewed=reviewed,
    )
