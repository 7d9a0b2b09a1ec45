"""What each conversation was about: its job, and whose it was."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from runback_proxy import jsontext
from runback_proxy.traffic import Action, Conversation, Outcome
from runback_replay.mining.notes import needed
from runback_replay.mining.similar import Requests, customer_text, word_set
from runback_replay.specs.job_names import NOTHING_CHANGED, job_name, words_of
from runback_replay.specs.request_pattern import system_prompt
from runback_replay.worlds.learned.backend import LearnedBackend

_WHO = r"(?:customer|user|account|member|client|patient|subscriber|guest|caller|shopper|buyer)"
_PERSON_ID = re.compile(rf"{_WHO}(?: (?:id|number|no|ref|name))?")
_CONTACT = re.compile(r"(?:\w+ )?(?:e ?mail|phone|mobile)(?: address| number)?")
_SIGNED_IN = re.compile(rf"({_WHO}(?:[ _]?(?:id|number|email))?)[\"']? ?[:=] ?([^\n]{{1,80}})")
_ID = re.compile(r"(?=[\w.+-]*[\d@])\w[\w.+@-]{2,}\w")
_END_USER = ("user", "safety_identifier")
# How many other requests tell what a failure was about, and how alike they must be.
_PEERS, _ALIKE = 3, 0.6


@dataclass(frozen=True, slots=True)
class Profile:
    """What one conversation was about.

    `keys` name the task or, when there is none, the customer. `said` is the customer's text. `did` is the
    job that its actions alone show, whatever its label. `handed_off` is None if no tool is a hand-off.
    """

    id: str
    job: str
    outcome: Outcome
    keys: frozenset[str]
    tools: tuple[str, ...]
    said: str
    calls: int
    cost: float | None
    did: str = ""
    refused: int = 0
    handed_off: bool | None = None


def survey(conversations: Iterable[Conversation], backend: LearnedBackend) -> list[Profile]:
    profiles, signed_in = [], []
    can_hand_off = any(backend.rules.tool(name).kind == "handoff" for name in backend.rules.tools)
    for conversation in conversations:
        actions = conversation.actions
        accepted = [action for action in actions if backend.accepted(action)]
        costs = [call.cost for call in conversation.calls if call.error is None]
        job = sys.intern(_job(conversation, accepted, backend))
        handed_off = any(backend.kind(a.call.name, a.call.parsed()) == "handoff" for a in actions)
        profiles.append(
            Profile(
                conversation.id,
                job,
                conversation.outcome,
                frozenset(_keys(conversation, accepted)),
                tuple(sys.intern(action.call.name) for action in actions),
                customer_text(conversation),
                len(conversation.model_calls),
                None if not costs or None in costs else sum(filter(None, costs)),
                did=job,
                refused=sum(action.result is not None for action in actions) - len(accepted),
                handed_off=handed_off if handed_off or can_hand_off else None,
            )
        )
        signed_in.append({} if conversation.task else _signed_in(conversation))
    # Where a label always has one value, that is the service's own name or an example, and no customer.
    values = Counter(label for label, _ in {pair for labels in signed_in for pair in labels.items()})
    return [
        replace(profile, keys=profile.keys | {f"customer {v}" for k, v in labels.items() if values[k] > 1})
        for profile, labels in zip(_with_jobs_meant(profiles), signed_in, strict=True)
    ]


def _job(conversation: Conversation, accepted: list[Action], backend: LearnedBackend) -> str:
    def kind(action: Action) -> str:
        return backend.kind(action.call.name, action.call.parsed())

    def changes(action: Action) -> bool:
        return kind(action) == "write" and not backend.rules.tool(action.call.name).optional

    actions = conversation.actions
    if writes := {action.call.name for action in accepted if changes(action)}:
        return job_name(writes)
    if any(kind(action) == "handoff" for action in actions):
        return "hand off"
    if any(changes(action) and action.result for action in actions):
        return "refused change"
    if notes := needed(backend.rules, conversation):
        return job_name(notes)
    return "look up only" if any(kind(a) not in ("routing", "write") for a in actions) else "talk only"


def _with_jobs_meant(profiles: list[Profile]) -> list[Profile]:
    """A failure that changed nothing belongs to the job that it should have done.

    That is the job of its task's successes, or else of those whose customers said much the same.
    """
    undone = {p.id for p in profiles if p.outcome == "failure" and p.job in NOTHING_CHANGED}
    if not undone:
        return profiles
    tasks: dict[str, Counter[str]] = defaultdict(Counter)
    requests: Requests[str] = Requests()
    for profile in (profile for profile in profiles if profile.outcome != "failure"):
        requests.add(word_set(profile.said), profile.job)
        if task := _task(profile):
            tasks[task][profile.job] += 1

    def meant(profile: Profile) -> Profile:
        jobs = tasks.get(_task(profile)) or requests.like(word_set(profile.said), _PEERS, _ALIKE)
        job, count = next(iter(jobs.most_common(1)), ("", 0))
        return replace(profile, job=job) if 3 * count > 2 * jobs.total() else profile

    return [meant(profile) if profile.id in undone else profile for profile in profiles]


def _task(profile: Profile) -> str:
    return next((key for key in profile.keys if key.startswith("task ")), "")


def _keys(conversation: Conversation, accepted: list[Action]) -> Iterator[str]:
    if conversation.task:
        yield f"task {conversation.task}"
        return
    named = [tag.removeprefix("customer:") for tag in conversation.tags if tag.startswith("customer:")]
    for value in named or (value for action in accepted for value in _identifiers(action)):
        yield f"customer {value.lower()}"


def _identifiers(action: Action) -> Iterator[str]:
    """A phone number in a result may be the shop's own, so contact details count only as arguments."""
    result = jsontext.parse_or_text(action.result.content) if action.result else None
    # Many backends put the record in an envelope, such as {"ok": true, "data": {...}}.
    inner = (
        [value for value in result.values() if isinstance(value, dict)] if isinstance(result, dict) else []
    )
    results = [result, *inner] if len(inner) == 1 else [result]
    for fields, contact in ((action.call.parsed(), True), *((fields, False) for fields in results)):
        for name, value in fields.items() if isinstance(fields, dict) else ():
            words = words_of(name)
            telling = _PERSON_ID.fullmatch(words) or (contact and _CONTACT.fullmatch(words))
            if telling and isinstance(value, (str, int)) and not isinstance(value, bool) and str(value):
                yield str(value)


def _signed_in(conversation: Conversation) -> dict[str, str]:
    """Who the request's own fields, or a line of the prompt, say that the customer is."""
    parameters = conversation.parameters
    metadata = parameters.get("metadata")
    anthropic = metadata.get("user_id") if isinstance(metadata, Mapping) else None
    user = next(filter(None, [*map(parameters.get, _END_USER), anthropic]), None)
    return ({"": str(user).lower()} if user else {}) | dict(_named_in(system_prompt(conversation)))


@lru_cache(64)
def _named_in(prompt: str) -> tuple[tuple[str, str], ...]:
    lines = _SIGNED_IN.findall(prompt.lower())
    return tuple((label, found[0]) for label, rest in lines if (found := _ID.search(rest)))
