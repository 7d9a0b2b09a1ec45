"""Where a scenario requires a hand-off to a person, and where it allows one only if the customer asks.

Agents that do a job equally well differ in whether they hand off, mostly because customers differ in how
hard they press. So a recorded hand-off is demanded only if it hung neither on that nor on the agent's whim.
"""

import sys
from collections import Counter, defaultdict
from itertools import islice
from typing import NamedTuple

from runback_proxy.traffic import Conversation
from runback_replay.basics.values import field_name, is_id, leaves
from runback_replay.grading.handoffs import Course, course
from runback_replay.mining.similar import Requests, word_set
from runback_replay.specs.expectation import Expectation
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.recorded import recorded_actions

# So many conversations, the recording among them, must agree before their habit is taken for the job.
_OF_A_TASK, _OF_A_REQUEST = 3, 5
_PEERS, _ALIKE = 20, 0.6
_MOST_FACTS = 200


class _Ending(NamedTuple):
    """`unasked` is a hand-off of the agent's own accord.

    `facts` are what may have called for it: the flags and states in results, and the customer's words.
    """

    handed_off: bool
    unasked: bool
    writes: frozenset[str]
    facts: frozenset[str]


class Handoffs:
    """The refiner of `expect.handoff`."""

    def __init__(self, backend: LearnedBackend) -> None:
        self._backend = backend
        self._is_possible = any(tool.kind == "handoff" for tool in backend.rules.tools.values())
        self._tasks: dict[str, Counter[bool]] = defaultdict(Counter)
        self._requests: Requests[_Ending] = Requests()

    def observe(self, conversation: Conversation, job: str) -> None:
        if self._is_possible and conversation.outcome != "failure":
            ending = self._ending(conversation, course(conversation.messages, self._backend.kind))
            self._requests.add(_request(conversation), ending)
            if conversation.task:
                self._tasks[conversation.task][ending.handed_off] += 1

    def refine(self, conversation: Conversation, job: str, expect: Expectation) -> Expectation:
        if not self._is_possible:
            return expect
        went = course(conversation.messages, self._backend.kind)
        ending = self._ending(conversation, went)
        wanted, why = self._decide(conversation, went, ending)
        if wanted == "last resort" and ending.unasked and not went.tried:
            return expect.model_copy(update={"why": expect.why | {"handoff": f"not checked: {why}"}})
        return expect.model_copy(update={"handoff": wanted, "why": expect.why | {"handoff": why}})

    def _decide(self, conversation: Conversation, went: Course, ending: _Ending) -> tuple[str, str]:
        task = self._tasks.get(conversation.task or "", Counter())
        if task[not ending.handed_off]:
            return "last resort", "successes of this task differ in whether they handed off"
        if went.occasion == "opening":
            if ending.handed_off:
                return "required", "the customer began by asking for a person"
            return "allowed if asked", "the customer began by asking for a person, and was served without one"
        peers = self._requests.like(_request(conversation), _PEERS, _ALIKE)
        if _is_a_whim(
            Counter({peer: count for peer, count in peers.items() if peer.writes == ending.writes})
        ):
            return (
                "last resort",
                "conversations like it differ in whether they handed off, for no reason they show",
            )
        if not ending.handed_off:
            return "allowed if asked", "the recording needed no person"
        if ending.unasked:
            return "required", "the agent handed off of its own accord"
        if task[True] >= _OF_A_TASK:
            return "required", f"all {task[True]} successes of this task handed off"
        alike = sum(count for peer, count in peers.items() if peer.handed_off)
        if alike >= max(_OF_A_REQUEST, 0.9 * peers.total()):
            return "required", f"{alike} of {peers.total()} conversations that began like it handed off"
        if went.occasion == "plea":
            return "last resort", "the recording handed off once its customer asked for an exception"
        return "required if asked", "the recording handed off only once its customer wanted that"

    def _ending(self, conversation: Conversation, went: Course) -> _Ending:
        backend = self._backend
        # A hand-off often ends the conversation, so its result may never have been recorded.
        handoff = next(
            (
                action
                for action in conversation.actions
                if backend.kind(action.call.name) == "handoff"
                and (action.result is None or backend.accepted(action))
            ),
            None,
        )
        actions = [
            a for a in recorded_actions(conversation, backend.rules) if backend.kind(a.tool) != "handoff"
        ]
        writes = (a.tool for a in actions if not a.refused and backend.kind(a.tool) == "write")
        states = (
            f"{field_name(place)}={leaf}"
            for action in actions
            for place, leaf in leaves(action.value)
            if isinstance(leaf, bool) or (isinstance(leaf, str) and len(leaf) <= 30 and not is_id(leaf))
        )
        facts = {*islice(states, _MOST_FACTS), *(f"refused {a.tool}" for a in actions if a.refused)}
        return _Ending(
            handoff is not None,
            handoff is not None and went.occasion is None,
            frozenset(tool for tool in writes if not backend.rules.tool(tool).optional),
            frozenset(map(sys.intern, facts)) | _request(conversation),
        )


def _is_a_whim(peers: Counter[_Ending]) -> bool:
    """Whether agents often handed off unasked and often did not, with no fact that tells the cases apart."""
    handed = [peer for peer in peers if peer.unasked]
    kept = [peer for peer in peers if not peer.handed_off]
    sizes = [sum(peers[peer] for peer in side) for side in (handed, kept)]
    if min(sizes) < max(2, sum(sizes) / 10):
        return False
    return not any(
        frozenset.intersection(*(peer.facts for peer in one)).difference(*(peer.facts for peer in other))
        for one, other in ((handed, kept), (kept, handed))
    )


def _request(conversation: Conversation) -> frozenset[str]:
    """The customer's first turn, and the second too if the first was only a greeting."""
    turns = [word_set(m.text) for m in conversation.messages if m.role == "user" and m.text][:2]
    return turns[0] if turns and len(turns[0]) > 3 else frozenset().union(*turns)
