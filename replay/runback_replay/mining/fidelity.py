"""How often the learned world is right, wrong or silent, on conversations that it did not learn from."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from msgspec import Struct

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_proxy.traffic import Conversation
from runback_replay.basics.values import same
from runback_replay.basics.verdict import Kind
from runback_replay.basics.wording import count, listed
from runback_replay.mining.tools.learner import learn
from runback_replay.mining.tools.synthesis import doubts
from runback_replay.worlds.learned import results, templates
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.recorded import Recorded, recorded_actions
from runback_replay.worlds.learned.rules import ToolRules
from runback_replay.worlds.learned.world import world_after

_FOLDS = 5
_MOST_HELD_OUT = 1000
_MOST_ACTIONS = 60
_NEARLY_ALWAYS = 0.9
GAPS_ADVICE = (
    "What counts is the gaps that your own trials meet. After a replay or a pilot, `runback gaps last` ranks "
    "them by the trials that they left open, and takes their answers from a file or a read-only backend."
)


class ToolFidelity(Struct, frozen=True):
    """How well the learned world answered one tool.

    `right` and `wrong` count recorded and derived answers. `advice` says what would help, if anything.

    `first_reads` are the reads that other conversations could not answer, and that no write had touched. A
    replay takes those from the scenario's recording, so they are not counted as missed.

    `commonest` counts the other actions that got the tool's commonest reply. A tool is `constant` if getting
    its reply right takes no knowledge: it only acknowledges, or nearly always says the same.
    """

    tool: str
    kind: Kind
    right: int = 0
    wrong: int = 0
    guessed_right: int = 0
    guessed_wrong: int = 0
    silent: int = 0
    first_reads: int = 0
    advice: str | None = None
    commonest: int = 0
    constant: bool = False

    @property
    def actions(self) -> int:
        return self.right + self.guessed_right + self.missed + self.first_reads

    @property
    def missed(self) -> int:
        return self.wrong + self.guessed_wrong + self.silent


class Fidelity(Struct, frozen=True):
    """How well the learned world answered held-out traffic.

    `tools` has the one that the world missed most often first.
    """

    conversations: int
    tools: tuple[ToolFidelity, ...]

    def total(self, column: str) -> int:
        return sum(getattr(tool, column) for tool in self.tools)

    @property
    def reading(self) -> list[str]:
        """What the counts mean for a replay, in plain sentences."""
        telling = Fidelity(self.conversations, tuple(tool for tool in self.tools if not tool.constant))
        wrong, guessed, commonest = map(telling.total, ("wrong", "guessed_right", "commonest"))
        left, sure = telling.total("actions") - telling.total("first_reads"), telling.total("right") + wrong
        first = self.total("first_reads")
        said = ["An agent that makes its recording's calls gets the recorded answers, whatever these counts."]
        if left:
            right = left - telling.total("missed")
            said.append(
                f"Off the recording, the world got {right:,} of {left:,} answers right "
                f"({right / left:.0%}), {guessed:,} of them marked as guesses, as is any answer with a "
                f"made-up id or time. It was sure of {sure:,}, and wrong about {wrong:,} of those. "
                f"Always giving each tool's commonest reply would get {commonest / left:.0%} right."
            )
        if constant := [tool for tool in self.tools if tool.constant]:
            said.append(
                f"Calls of {listed([tool.tool for tool in constant])} are not counted here, since their "
                f"replies hardly vary ({count(sum(tool.actions for tool in constant), 'call')})."
            )
        if first:
            said.append(
                f"That leaves out {count(first, 'first read')} that only their own recording could answer. "
                "An agent that asks for what its recording did not will often get no answer, or a guess, "
                "and a failure after that is inconclusive."
            )
        return said


def measure_fidelity(
    traffic: Callable[[], Iterable[Conversation]], corrections: Mapping[str, JsonObject] | None = None
) -> Fidelity:
    """Hold out each fifth of the tasks in turn, and learn from the rest.

    Each held-out action is then put to a world that knows that conversation only up to the action before.
    That is where a trial stands when it leaves its recording. `traffic` is called once for each pass.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    replies: dict[str, Counter[str]] = defaultdict(Counter)
    tools: dict[str, ToolRules] = {}
    groups = sorted({_group(conversation) for conversation in traffic()}, key=_shuffled)
    if len(groups) < 2:
        raise RunbackError(
            "Fidelity needs conversations of at least two tasks: one to hold out, one to learn from."
        )
    held_out = 0
    for fold in range(min(_FOLDS, len(groups))):
        if held_out >= _MOST_HELD_OUT:
            break
        hidden = set(groups[fold::_FOLDS])
        backend = learn((c for c in traffic() if _group(c) not in hidden), corrections or {}).backend()
        for conversation in islice((c for c in traffic() if _group(c) in hidden), _MOST_HELD_OUT - held_out):
            held_out += 1
            actions = recorded_actions(conversation, backend.rules)[:_MOST_ACTIONS]
            for index, action in enumerate(actions):
                column = _judge(backend, actions[:index], action)
                counts[action.tool][column] += 1
                replies[action.tool][action.content] += column != "first_reads"
                if action.tool in backend.rules.tools or action.tool not in tools:
                    tools[action.tool] = backend.rules.tool(action.tool)
    if not counts:
        raise RunbackError(
            "These conversations hold no tool call with a result, so there is no world to test."
        )
    rows = [_row(name, tools[name], tally, replies[name]) for name, tally in counts.items()]
    return Fidelity(held_out, tuple(sorted(rows, key=lambda row: (-row.missed, row.tool))))


def _row(name: str, tool: ToolRules, tally: Counter[str], replies: Counter[str]) -> ToolFidelity:
    # A reply that came once could not have been learned from the others.
    commonest = most if (most := max(replies.values())) > 1 else 0
    only_acknowledges = tool.kind in ("echo", "handoff", "routing")
    constant = only_acknowledges or commonest >= _NEARLY_ALWAYS * tally.total()
    return ToolFidelity(
        name, tool.kind, advice=_advice(tool, tally), commonest=commonest, constant=constant, **tally
    )


def _group(conversation: Conversation) -> str:
    return conversation.task or conversation.id


def _shuffled(group: str) -> tuple[int, str]:
    return zlib.crc32(group.encode(errors="replace")), group


def _judge(backend: LearnedBackend, earlier: list[Recorded], action: Recorded) -> str:
    world = world_after(backend.rules, backend.memory, earlier)
    is_first = (
        backend.kind(action.tool) == "read"
        and not world.world_state.own_entries(action.tool, action.arguments)
        and not world.world_state.disturbances(action.arguments, action.content)
    )
    answer = world.answer(action.tool, action.arguments)
    if answer.source == "unknown":
        return "first_reads" if is_first else "silent"
    # No world could know which id or time the backend would come up with.
    pattern = templates.literal(jsontext.canonical(action.read(answer.content)))
    for made in world.world_state.inventor.made:
        pattern = pattern.replace(made, templates.NOT_KNOWN)
    right = same(action.read(answer.content), action.value) or results.fits(
        pattern, jsontext.canonical(action.value)
    )
    if is_first and answer.source == "guessed" and not right:
        return "first_reads"
    return ("guessed_" if answer.source == "guessed" else "") + ("right" if right else "wrong")


def _advice(tool: ToolRules, tally: Counter[str]) -> str | None:
    if tally["wrong"] > 0.01 * tally.total():
        return "some sure answers were wrong: check its rules in tools.yaml, or bind it"
    if tally["silent"] + tally["guessed_wrong"] <= 0.1 * tally.total():
        if (
            tool.kind == "write"
            and tool.key
            and not (tool.sets or tool.appends or tool.creates or tool.deletes)
        ):
            return (
                "it was never seen to change its record, so a later read will not show it: "
                "record a read after it, or give it `sets` in tools.yaml"
            )
        return None
    if tool.kind == "read":
        if tally["silent"] < tally["guessed_wrong"]:
            return "writes change its answers in ways that were not seen: record it after writes, or bind it"
        return "it is first asked after a write: record it before writes too, or bind it"
    if doubts([tool.sets, tool.appends, tool.creates, tool.answer]):
        return "no rule explains part of its result: fill in the guesses in tools.yaml, or bind it"
    if any(rule.when is None for rule in tool.refuses):
        return "no rule explains some refusals: give them a `when` in tools.yaml, or bind it"
    return "too few examples: record more calls of it, each with its record read before and after"
