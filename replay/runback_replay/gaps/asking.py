"""Answering gaps from a team's backend. Only a tool that is known to be a read is ever called there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.redaction.pseudonyms import EMAIL_DOMAIN
from runback_replay.basics.world import Unreachable, WorldError
from runback_replay.gaps.finding import Gap
from runback_replay.gaps.rewinding import Rewinder
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.suites.suite import Suite
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.search.pages import next_call, page_of
from runback_replay.worlds.learned.supplied import SuppliedAnswer
from runback_replay.worlds.real.backend import connector
from runback_replay.worlds.real.session import BackendSession, describe_trial, take_turn

_MOST_PAGES = 10


@dataclass
class Asked:
    """What a backend answered. `skipped` has the other gaps, by why they have no answer."""

    answers: list[SuppliedAnswer] = field(default_factory=list)
    skipped: defaultdict[str, list[Gap]] = field(default_factory=lambda: defaultdict(list))

    def skip(self, gap: Gap, why: str) -> None:
        if not any(other is gap for other in self.skipped[why][-1:]):
            self.skipped[why].append(gap)


class BackendAsker:
    """Puts gaps to the backend that `settings` names, once for each scenario that met them."""

    def __init__(self, suite: Suite, settings: WorldSettings, *, is_redacted: bool) -> None:
        if settings.kind == "learned":
            raise RunbackError("The learned world is what left these gaps. Name a backend with --world.")
        self._suite, self._settings, self._is_redacted = suite, settings, is_redacted
        self._rules = suite.backend.rules
        self._connect = connector(settings, suite.backend, _reads(self._rules), only_reads=True)[0]
        self._asked = Asked()

    async def ask(self, gaps: Sequence[Gap]) -> Asked:
        by_scenario: defaultdict[str, list[Gap]] = defaultdict(list)
        for gap in gaps:
            if why := self._why_not(gap):
                self._asked.skip(gap, why)
            else:
                for name in gap.scenarios:
                    by_scenario[name].append(gap)
        # The backend may also be the world of a run, whose trial must not be reset under it.
        with await take_turn(self._settings.address):
            for scenario in (each for each in self._suite.scenarios if each.id in by_scenario):
                await self._ask_in(scenario, by_scenario[scenario.id])
        return self._asked

    def _why_not(self, gap: Gap) -> str | None:
        if gap.kind != "read" or gap.tool not in _reads(self._rules):
            tool = self._rules.tools.get(gap.tool)
            if tool is None or tool.kind == "read":
                return f"{gap.tool} may not be a read: in tools.yaml, give it `kind: read` and no `doubt`"
            return f"{gap.tool} is not a read, so it is never called"
        if gap.after:
            return "the answer may depend on a write of the trial, which the backend has not seen"
        if EMAIL_DOMAIN in jsontext.dumps(gap.arguments):
            return "the call holds a pseudonym, which the backend does not know"
        return None

    async def _ask_in(self, scenario: Scenario, gaps: Sequence[Gap]) -> None:
        learned = self._suite.backend.open(scenario, self._suite.recording(scenario))
        rewinder = Rewinder(learned.world_state)
        try:
            async with self._connect(await describe_trial(scenario, learned)) as session:
                for gap in gaps:
                    await self._ask_pages(session, scenario, gap, rewinder)
        except WorldError as error:
            if isinstance(error, Unreachable) and not self._asked.answers:
                raise RunbackError(f"Cannot use the backend {self._settings.backend}: {error}") from None
            for gap in gaps:
                self._asked.skip(gap, self._settings.without_token(str(error)))

    async def _ask_pages(
        self, session: BackendSession, scenario: Scenario, gap: Gap, rewinder: Rewinder
    ) -> None:
        """An agent that is told of a next page asks for it, which would be a new gap."""
        tool = self._rules.tool(gap.tool)
        for _ in range(_MOST_PAGES):
            given = await self._ask_one(session, scenario, gap, rewinder)
            page = page_of(tool.search, given, tool.defaults) if given and tool.search else None
            arguments = next_call(tool.search, page, gap.arguments) if page and tool.search else None
            if arguments is None:
                return
            gap = Gap(gap.tool, arguments, gap.kind, gap.after, gap.guess)

    async def _ask_one(
        self, session: BackendSession, scenario: Scenario, gap: Gap, rewinder: Rewinder
    ) -> Recorded | None:
        """The backend's own answer, if it was kept."""
        try:
            given = await session.call(gap.tool, gap.arguments)
        except Unreachable:
            raise
        except WorldError as error:
            self._asked.skip(gap, self._settings.without_token(str(error)))
            return None
        answer = SuppliedAnswer(
            tool=gap.tool,
            arguments=dict(gap.arguments),
            scenarios=[scenario.id],
            result=self._settings.without_token(given.content),
            refused=given.refused,
        )
        content, is_sure = rewinder.rewind(answer.action(self._rules))
        if given.refused and self._is_redacted:
            self._asked.skip(gap, "the backend refused, perhaps because the call holds a pseudonym")
        elif not is_sure and gap.guess is not None:
            self._asked.skip(gap, "the backend's answer may show what the recording went on to do")
        else:
            self._asked.answers.append(answer.model_copy(update={"result": content, "guess": not is_sure}))
            return answer.action(self._rules)
        return None


def _reads(rules: Rules) -> set[str]:
    """A tool that the file does not list is taken for a read in a trial, which is not safe here."""
    return {name for name, tool in rules.tools.items() if tool.kind == "read" and not tool.doubt}
