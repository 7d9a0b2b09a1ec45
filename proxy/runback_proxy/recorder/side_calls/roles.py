"""Which agents make side calls.

An agent whose replies are built upon holds a dialogue. Any other makes side calls only if most of them are
about the dialogues of an agent that looks more like a real one. A single-turn agent is about nobody else's.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple, TypeAlias, get_args

from runback_proxy.recorder.side_calls.hosts import Clues, Hosts, Timing
from runback_proxy.recorder.side_calls.quotes import texts_in
from runback_proxy.recorder.side_calls.rewrites import find_rewrites
from runback_proxy.recorder.side_calls.signs import has_flag, is_verdict, kind_named
from runback_proxy.recorder.side_calls.window import RECURRING, Caller, Seen, Window
from runback_proxy.store.contents import TOOL, USER
from runback_proxy.store.handoffs import words_in
from runback_proxy.traffic import SideKind

Role: TypeAlias = Literal["dialogue", "side"] | SideKind
ROLES: tuple[Role, ...] = ("dialogue", "side", *get_args(SideKind))

# The share of an agent's replies that are built upon if it holds dialogues. A verdict that failed
# validation is sent back too, now and then.
_BUILT_UPON = 0.1
_MOST = 0.6
_FEW_WORDS = 5


class _Standing(IntEnum):
    """How much an agent looks like one that serves customers. Side calls are for one that stands higher."""

    SIDE = 0  # Its replies are verdicts and its instruction names a side job; or they are a tool's results.
    DOUBTFUL = 1  # One of those two signs.
    SINGLE_TURN = 2
    DIALOGUE = 3


class Finding(NamedTuple):
    """What one agent was taken for. `hosts` has, for each side call, a call of its conversation or None.

    With no `kind` it makes no side calls, and `is_sure` says that more traffic would not change that.
    """

    caller: Caller
    kind: SideKind | None
    hosts: dict[Seen, Seen | None]
    is_sure: bool = True


def find_roles(window: Window, rulings: Mapping[str, Role]) -> Iterator[Finding]:
    dialogues: list[Seen] = []
    suspects = []
    callers = window.callers(rulings)
    rewrites = find_rewrites(window, callers)
    drafts = set(rewrites.values())
    for caller in callers:
        role = rulings.get(caller.ruling or "")
        if role == "dialogue" or (role is None and _is_built_upon(caller, rewrites, drafts)):
            dialogues += caller.calls
            yield Finding(caller, None, {})
        else:
            suspects.append(caller)
    window.load(seen.reply for caller in suspects for seen in caller.calls)
    results = _tool_results(window) if suspects else {}
    bringers = Counter(d for caller in callers for d in {d for seen in caller.calls for d in seen.fresh})
    by_standing: dict[_Standing, list[_Suspect]] = defaultdict(list)
    for caller in suspects:
        role = rulings.get(caller.ruling or "")
        # No later call shows the rewrite of a last turn, nor of a draft that was left as it was.
        if sum(seen in rewrites for seen in caller.calls) > _BUILT_UPON * len(caller.answered):
            role = role or "guardrail"
        suspect = _Suspect(window, caller, role, results, bringers)
        by_standing[suspect.standing].append(suspect)
    hosts, indexed = Hosts(window, ()), 0
    for standing in sorted(by_standing, reverse=True):
        if indexed < len(dialogues):
            hosts, indexed = Hosts(window, dialogues), len(dialogues)
        for suspect in by_standing[standing]:
            finding = suspect.judge(hosts) if indexed or suspect.role else suspect.cleared
            dialogues += [] if finding.kind else suspect.caller.calls
            yield finding


def _is_built_upon(caller: Caller, rewrites: Collection[Seen], drafts: Collection[Seen]) -> bool:
    """By a customer's next turn or by another agent. An agent's own tool loop shows nothing.

    Where a draft was rewritten, what builds upon the rewrite counts for the agent who wrote the draft.
    """
    own = set(caller.calls)
    others = [seen for seen in caller.answered if seen not in drafts]
    followed = [s.next if s.next and s.next.continues and s not in rewrites else None for s in others]
    built = len(caller.answered) - len(others)
    built += sum(after is not None and (after not in own or after.opens_turn) for after in followed)
    return built > _BUILT_UPON * (built + followed.count(None))


def _tool_results(window: Window) -> dict[str, list[Seen]]:
    """The calls that brought each result."""
    brought = [(digest, seen) for seen in window.calls for digest in seen.fresh if digest[0] == TOOL]
    window.load(digest for digest, _ in brought)
    results = defaultdict(list)
    for digest, seen in brought:
        results["".join(texts_in(window.message(digest))).strip()].append(seen)
    return results


class _Suspect:
    """An agent whose replies nobody builds upon. `bringers` counts the agents that got each new message."""

    def __init__(
        self,
        window: Window,
        caller: Caller,
        role: Role | None,
        results: Mapping[str, Sequence[Seen]],
        bringers: Counter[bytes],
    ) -> None:
        self._window, self.caller, self.role, self._bringers = window, caller, role, bringers
        self.cleared = Finding(caller, None, {}, is_sure=False)
        last = [seen for seen in caller.answered if not (seen.next and seen.next.continues)]
        replies = [window.message(seen.reply) for seen in last if seen.reply]
        asks = any(reply.tool_calls for reply in replies)
        has_one_tool = asks and len(window.tools(caller.calls[0].call.tools)) == 1
        self._gives_verdicts = _most([is_verdict(reply, has_one_tool=has_one_tool) for reply in replies])
        self._flags = _most(list(map(has_flag, replies)))
        self._is_tool = _most([bool(reply.text) and reply.text.strip() in results for reply in replies])
        self._named = kind_named(caller.instruction) or kind_named(caller.calls[0].call.agent or "")
        signs = 2 if self._is_tool or role else self._gives_verdicts + (self._named is not None)
        self.standing = _Standing(_Standing.SINGLE_TURN - signs)

    def judge(self, hosts: Hosts) -> Finding:
        clues = hosts.clues(self.caller)
        timing = Timing(clues)
        if not self.role and not self._is_side([each for each in clues if each.seen.reply], timing):
            return self.cleared
        kind = "sub-agent" if self._is_tool else self._named or ("guardrail" if self._flags else "other")
        if self.role and self.role != "side" and self.role != "dialogue":
            kind = self.role
        return Finding(self.caller, kind, {each.seen: timing.host(each) for each in clues})

    def _is_side(self, clues: Sequence[Clues], timing: Timing) -> bool:
        if self._takes_turns(clues):
            return False
        is_plain = self._gives_verdicts and self._named in ("guardrail", "title")
        if is_plain and _most([each.is_beside_a_turn for each in clues]):
            # Where every customer says the same few things, timing may not beat chance.
            return True
        # Sentences in answer to a customer's words are what a real agent gives, however well they are timed.
        may_judge = self._gives_verdicts or self._is_tool or self._named not in (None, "summary")
        # But a real agent's customers do not write each follow-up into another chat too, as a rewriter's do.
        may_judge |= sum(each.quotes_follow_up for each in clues) >= max(RECURRING, len(clues) / 5)

        def is_about_dialogue(each: Clues) -> bool:
            if each.tied and self.standing < _Standing.SINGLE_TURN:
                return True
            # A help article that an agent recites may also be in another's prompt, so this needs more too.
            retells = any(lead.of_agent >= _FEW_WORDS for lead in each.leads)
            if retells and (
                each.seen.has_history or (self.standing < _Standing.SINGLE_TURN and len(each.leads) == 1)
            ):
                return True
            return (may_judge or retells) and timing.beats_chance(each)

        is_about = list(map(is_about_dialogue, clues))
        least = RECURRING
        if self.standing == _Standing.SIDE or (self._named and all(each.tied for each in clues)):
            least = 1
        return _most(is_about) and sum(is_about) >= least

    def _takes_turns(self, clues: Sequence[Clues]) -> bool:
        """Whether it gives a dialogue's next reply, as a specialist does who always has the last word."""
        own = set(self.caller.calls)
        inside = {seen.next for seen in own}
        joining = [each for each in clues if each.seen not in inside]
        endings = [each.seen.body[-1] for each in joining if each.seen.body]
        task = self._task(max(set(endings), key=endings.count) if len(set(endings)) < 3 and endings else None)

        def takes_turn(each: Clues) -> bool:
            seen = each.seen
            if not seen.has_history or not seen.fresh or seen.body[-1] == task:
                return False
            if seen.body[-1][0] == TOOL:
                # Its link may be missing, since the call before it can be stored later by another proxy.
                return seen.continues or (self._bringers[seen.body[-1]] == 1 and not each.shares_input)
            is_instruction = seen.body[-1] in self.caller.sources
            if self._gives_verdicts or self._named:
                return not (each.shares_input or is_instruction)
            return True

        return _most(list(map(takes_turn, joining)))

    def _task(self, ending: bytes | None) -> bytes | None:
        """The message with which its requests keep ending, if that is an instruction and no stock phrase."""
        if ending is None or ending[0] != USER:
            return None
        text = self._window.message(ending).text
        asked = {tuple(seen.body) for seen in self.caller.calls if seen.body[-1:] == [ending]}
        is_task = len(words_in(text)) >= _FEW_WORDS or self._named is not None
        return ending if is_task and len(asked) >= RECURRING else None


def _most(signs: Sequence[bool]) -> bool:
    return bool(signs) and sum(signs) >= _MOST * len(signs)
