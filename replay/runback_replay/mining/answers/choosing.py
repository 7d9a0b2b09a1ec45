"""Which of a reply's facts are the answer: those that the question names, or that agents always give."""

from collections import Counter
from collections.abc import Sequence

from runback_replay.grading.told import Wording
from runback_replay.grading.words import stems
from runback_replay.mining.answers.facts import Found
from runback_replay.mining.answers.precedents import Peers
from runback_replay.mining.answers.questions import FactKind, Question

MOST_FACTS = 6
NEARLY_ALL = 0.75
# What customers most often ask for comes first. An id mostly says only which record is meant.
_LIKELIEST: tuple[FactKind, ...] = ("money", "status", "date", "time", "number", "name", "id")


def asked_for(
    question: Question, facts: Sequence[Found], lead: Sequence[Found], sent: Wording
) -> list[Found]:
    """The first fact of each field that the question names, and the likeliest of each kind it asks for.

    `lead` has the facts of the paragraph that answers.
    """
    firsts: dict[object, Found] = {}
    times = Counter(fact.value for fact in facts if fact.kind == "name")
    # Of several names, the answer is the one that the reply dwells on.
    for fact in sorted(facts, key=lambda fact: -times[fact.value]):
        if all(fact.value != other.value for other in firsts.values()):
            firsts.setdefault(fact.label, fact)
    leading = sorted(firsts.values(), key=facts.index)

    def leads(fact: Found) -> bool:
        """A total comes after its items."""
        return fact in lead or _is_a_sum(fact)

    def fit(fact: Found) -> float:
        words = stems(fact.line) | {word for name in fact.names for word in name}
        return len(words & question.stems) + (fact.cell is None) / 2 + fact.is_stressed

    named = [
        f for f in leading if f.kind != "money" and f.cell and any(n[-1] in question.named for n in f.names)
    ]
    chosen = [f for f in named if f.kind not in question.kinds or f.kind == "name"]
    for kind, count in question.kinds.items():
        # A sum may be told without its currency.
        fitting = [fact for fact in leading if fact.kind == kind or (kind == "money" and _is_a_sum(fact))]
        if kind == "name":
            # What the agent went on to look up is what its answer is about.
            chosen += [fact for fact in fitting if sent.count(fact.value)] or fitting[:1]
        else:
            chosen += sorted(
                fitting, key=lambda fact: (fact not in named, count == 1 and not leads(fact), -fit(fact))
            )[:count]
    chosen = [fact for fact in leading if fact in chosen]
    return _with_its_list(chosen, facts)


def always_told(facts: Sequence[Found], peers: Peers, tool: str) -> list[Found]:
    """The one fact that like questions got most often, if nearly all did. `tool` was read last."""
    shares = [(fact, round(peers.share_telling(fact, tool) or 0, 1)) for fact in facts]
    # A sum stands where other customers, who had one record, were told that record's figure.
    best = {kind: max(s for f, s in shares if f.kind == kind) for kind in {fact.kind for fact in facts}}
    shares = [(f, best[f.kind] if f.cell is None and f.kind == "money" else share) for f, share in shares]
    usual = [(fact, share) for fact, share in shares if share >= NEARLY_ALL]
    ranked = sorted(
        usual, key=lambda f: (f[0].kind == "id", -f[1], bool(f[0].cell), _LIKELIEST.index(f[0].kind))
    )
    return _with_its_list([fact for fact, _ in ranked[:1]], facts)


def is_an_aside(fact: Found, peers: Peers, tool: str) -> bool:
    """Whether like questions were often answered without it. One customer's amount is another's sum."""
    share = peers.share_telling(fact, tool, or_its_like=fact.kind == "money")
    return share is not None and share < NEARLY_ALL


def _is_a_sum(fact: Found) -> bool:
    is_amount = fact.kind == "money" or (
        fact.kind == "number" and not fact.is_small and "total" in stems(fact.line)
    )
    return fact.cell is None and is_amount


def _with_its_list(chosen: list[Found], facts: Sequence[Found]) -> list[Found]:
    """A reply that only lists one field of several records needs them all."""
    if len(chosen) == 1 and all(f.label == chosen[0].label and not f.is_from_a_passage for f in facts):
        chosen = list({fact.value: fact for fact in facts}.values())
    return chosen[:MOST_FACTS]
