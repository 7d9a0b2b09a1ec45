"""The refiner that writes `expect.arguments` and `expect.alternatives`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from runback_proxy.traffic import Conversation
from runback_replay.basics.values import field_name, ids_in_text, is_id, is_number, leaves
from runback_replay.grading.arguments import holds, stands_for
from runback_replay.mining.arguments.rules import ArgumentEvidence
from runback_replay.mining.arguments.sources import SourcedWrite, sourced_writes
from runback_replay.specs.expectation import ActionPattern, Alternative, ArgumentRule, Expectation
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.recorded import call_key, compared, ids_in, recorded_actions

_MOST_ALTERNATIVES = 8


@dataclass(frozen=True, slots=True)
class _Success:
    """One way in which a task was done. `read` has what it was shown before it changed anything.

    `looked_up` has the ids that it asked about in those reads.
    """

    conversation: str
    job: str
    instruction: str | None
    said: str
    read: dict[str, int]
    looked_up: set[str]
    writes: Sequence[SourcedWrite]


class Arguments:
    """Frees the arguments that were left to the agent, checks free text, and accepts other successes' writes.

    Another success is accepted whole, so that no trial passes with a mix that none of them made. It is of the
    same task, and so on the same side of the split.
    """

    def __init__(self, backend: LearnedBackend) -> None:
        self._rules = backend.rules
        self._evidence = ArgumentEvidence()
        self._successes: dict[str, dict[str, _Success]] = defaultdict(dict)

    def observe(self, conversation: Conversation, job: str) -> None:
        writes = list(sourced_writes(conversation, self._rules))
        for write in writes:
            self._evidence.observe(write, job, conversation.outcome)
        if conversation.task and conversation.outcome == "success":
            ways, success = self._successes[conversation.task], self._success(conversation, job, writes)
            calls = sorted(
                call_key(w.action.tool, compared(w.tool, w.action.arguments)) for w in success.writes
            )
            if len(ways) <= _MOST_ALTERNATIVES:
                ways.setdefault("\n".join(calls), success)

    def refine(self, conversation: Conversation, job: str, expect: Expectation) -> Expectation:
        writes = list(sourced_writes(conversation, self._rules))
        rules, why = self._evidence.rules(writes, job)
        alternatives, names = [], []
        own = self._success(conversation, job, writes)
        accepted = [(own.writes, rules)]
        for other in self._successes.get(conversation.task or "", {}).values():
            if any(_is_accepted(other.writes, *way) for way in accepted):
                continue
            if self._is_same_case(conversation, own, other):
                theirs, _ = self._evidence.rules(other.writes, other.job)
                calls = [
                    ActionPattern(tool=w.action.tool, arguments=dict(w.action.arguments))
                    for w in other.writes
                ]
                alternatives.append(Alternative(writes=calls, arguments=theirs))
                accepted.append((other.writes, theirs))
                names.append(other.conversation)
        if names:
            why["alternatives"] = f"other successes of this task made these writes: {', '.join(names)}"
        update = {"arguments": rules, "alternatives": alternatives, "why": expect.why | why}
        return expect.model_copy(update=update)

    def _success(self, conversation: Conversation, job: str, writes: Sequence[SourcedWrite]) -> _Success:
        read, looked_up = {}, set[str]()
        for action in recorded_actions(conversation, self._rules):
            if self._rules.kind(action.tool) == "write" and not action.refused:
                break
            if self._rules.kind(action.tool) == "read":
                read[action.call] = hash(action.content)
                looked_up |= set() if action.refused else ids_in(action.arguments)
        said = "\n".join(message.text for message in conversation.messages if message.role == "user")
        needed = [write for write in writes if not write.tool.optional]
        return _Success(conversation.id, job, conversation.instruction, said, read, looked_up, needed)

    def _is_same_case(self, conversation: Conversation, own: _Success, other: _Success) -> bool:
        """A task may name a kind of request, and its customers may each have asked for something else."""
        shared = own.read.keys() & other.read.keys()
        if own.instruction != other.instruction or any(own.read[c] != other.read[c] for c in shared):
            return False
        actions = recorded_actions(conversation, self._rules)
        known = set(ids_in_text("\n".join([own.said, *(f"{a.call} {a.content}" for a in actions)])))
        ours, theirs = _values(own.writes), _values(other.writes)
        ids = {str(value) for name, value in theirs if is_id(value, name)}
        # Two signed-in customers may use the very same words, each about their own records.
        ids |= other.looked_up if own.instruction is None else set()
        if not all(known.issuperset(ids_in_text(each)) for each in ids):
            return False
        if own.said == other.said:
            return True
        # Writes alone show whether two customers who spoke differently wanted the same.
        if not shared or bool(own.writes) != bool(other.writes):
            return bool(shared) and own.instruction is not None
        return not (
            any(_asked(own, value) and not _asked(other, value) for _, value in ours - theirs)
            or any(_asked(other, value) and not _asked(own, value) for _, value in theirs - ours)
        ) and (own.instruction is not None or _tools(own) == _tools(other))


def _tools(success: _Success) -> set[str]:
    return {write.action.tool for write in success.writes}


def _asked(success: _Success, value: str | int | float) -> bool:
    return holds(success.said, value)


def _values(writes: Sequence[SourcedWrite]) -> set[tuple[str, str | int | float]]:
    return {
        (field_name(place), leaf)
        for write in writes
        for place, leaf in leaves(compared(write.tool, write.action.arguments))
        if (isinstance(leaf, str) and leaf) or is_number(leaf)
    }


def _is_accepted(
    writes: Sequence[SourcedWrite], recorded: Sequence[SourcedWrite], rules: Sequence[ArgumentRule]
) -> bool:
    """Whether the writes are the recorded ones, within the rules."""
    left = list(recorded)
    for write in writes:
        given = compared(write.tool, write.action.arguments)
        alike = (
            index
            for index, each in enumerate(left)
            if each.action.tool == write.action.tool
            and stands_for(rules, each.action.tool, compared(each.tool, each.action.arguments), given)
        )
        if (index := next(alike, None)) is None:
            return False
        del left[index]
    return not left
