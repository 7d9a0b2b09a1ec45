"""Which gap in the world could have caused a fault. A gap excuses nothing else."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_replay.basics.values import is_id, is_number, leaves
from runback_replay.basics.verdict import Step, ToolTraits
from runback_replay.grading.checks import Finding
from runback_replay.grading.generated import mentions
from runback_replay.grading.shown import cells_in
from runback_replay.grading.told import Scalar, Wording, Wordings

# An agent that saw this share of a result's values knows what it said.
_SEEN = 0.8
_LONGEST_VALUE = 80


@dataclass(frozen=True, slots=True)
class Need:
    """A look-up of the recorded agent's. `used` holds the values that it went on to write or to tell.

    One with none may still have decided what the agent did, so then its whole result is needed.
    """

    step: Step
    used: tuple[Scalar, ...]


def needs_of(recorded: Sequence[Step], told: Sequence[Scalar], known: str, traits: ToolTraits) -> list[Need]:
    """`known` is what the agent had without a look-up: the customer's words."""
    given = Wording(known)
    done = [step for step in recorded if not step.refused]
    wanted = [v for step in done if traits.kind(step.tool) == "write" for v in _values(step, traits)]
    waiting = [value for value in dict.fromkeys([*wanted, *told]) if not given.count(value)]
    reads = [step for step in recorded if traits.kind(step.tool) == "read"]
    results = Wordings(step.content for step in reads)
    used: dict[Wording | None, list[Scalar]] = defaultdict(list)
    for value in waiting:
        used[next(results.having(value, Wording.shows), None)].append(value)
    return [Need(step, tuple(used[result])) for step, result in zip(reads, results.each, strict=True)]


class Excuses:
    """The gaps of one trial. With no `needs`, any gap may have caused whatever came after it."""

    def __init__(
        self, steps: Sequence[Step], expected: Json, traits: ToolTraits, needs: Sequence[Need] | None
    ) -> None:
        self._steps, self._traits, self._needs = steps, traits, needs
        gaps = [index for index, step in enumerate(steps) if _is_gap(step, expected, traits)]
        # A missing answer is the better lead, where the world also guessed.
        self._gaps = sorted(gaps, key=lambda index: steps[index].source != "unknown")

    def cause(self, finding: Finding) -> Step | None:
        before = (gap for gap in self._gaps if finding.step is None or gap < finding.step)
        return next((self._steps[gap] for gap in before if self._may_have_caused(gap, finding)), None)

    def unanswered(self) -> Step | None:
        """A look-up that failed, and left the agent without what the recorded one found out."""
        failed = (self._steps[gap] for gap in self._gaps if self._needs is not None)
        return next((s for s in failed if s.source == "unknown" and self._withheld(s, self._steps)), None)

    def _may_have_caused(self, index: int, finding: Finding) -> bool:
        gap, steps = self._steps[index], self._steps
        if self._needs is None or self._traits.kind(gap.tool) != "read":
            return True
        if finding.failure == "missing action" and gap.source == "unknown" and index == len(steps) - 1:
            # The agent stopped at an error that the backend would not have given.
            return True
        if finding.step is not None and self._misled(gap, steps[finding.step]):
            return True
        return self._withheld(gap, steps[: finding.step])

    def _misled(self, gap: Step, write: Step) -> bool:
        """Whether the write has an id that only a guess had shown."""
        sure = [step.content for step in self._steps if step.source != "guessed" and step is not write]
        sure += [need.step.content for need in self._needs or ()]
        ids = (str(value) for value in _values(write, self._traits) if is_id(value))
        return any(mentions(gap.content, i) and not any(mentions(text, i) for text in sure) for i in ids)

    def _withheld(self, gap: Step, steps: Sequence[Step]) -> bool:
        """Whether the agent lacked something that the recorded one had, which this call may have sought."""
        needs = self._needs or ()
        alike = [need.step for need in needs if need.step.tool == gap.tool]
        if gap.source == "guessed" and not gap.refused and alike and all(_is_other(gap, s) for s in alike):
            return False
        answered = [step for step in steps if step.source != "unknown"]
        shown = Wording("\n".join(step.content for step in answered))
        if not all(shown.shows(value) for need in needs for value in need.used):
            return True
        tools = {gap.tool}
        if not any(need.used for need in needs):
            # The agent may have sought with this tool what the recorded one found with another.
            tools |= {need.step.tool for need in needs} - {step.tool for step in steps}
        return not all(_was_seen(n.step, answered) for n in needs if not n.used and n.step.tool in tools)


def _is_other(step: Step, recorded: Step) -> bool:
    """Whether the two calls ask for different records."""
    ids = {name: value for name, value in recorded.arguments.items() if is_id(value, name)}
    return any(name in step.arguments and step.arguments[name] != value for name, value in ids.items())


def _was_seen(recorded: Step, steps: Sequence[Step]) -> bool:
    if any(step.tool == recorded.tool and step.content == recorded.content for step in steps):
        return True
    wanted = {cell.text for cell in cells_in("", "", recorded.content)}
    seen = {cell.text for step in steps for cell in cells_in("", "", step.content)}
    return bool(wanted) and len(wanted & seen) >= _SEEN * len(wanted)


def _values(write: Step, traits: ToolTraits) -> Iterator[Scalar]:
    free = traits.free_text.get(write.tool, ())
    for place, leaf in leaves(write.arguments):
        is_short = isinstance(leaf, str) and 0 < len(leaf.strip()) <= _LONGEST_VALUE
        if not set(place) & set(free) and (is_short or is_number(leaf)):
            yield leaf  # type: ignore[misc]


def _is_gap(step: Step, expected: Json, traits: ToolTraits) -> bool:
    """Whether the world may have misled the agent here, or stood in its way."""
    if not step.is_unsure:
        return False
    kind = traits.kind(step.tool)
    if kind != "write":
        return kind == "read" or (kind == "compute" and step.source == "unknown")
    if not step.refused:
        return False
    # A write that could not have led to the expected state is the agent's mistake, refused or not.
    wanted, free = jsontext.dumps(expected), traits.free_text.get(step.tool, ())
    values = [leaf for place, leaf in leaves(step.arguments) if not set(place) & set(free)]
    values += traits.marks.get(step.tool, ())
    return all(mentions(wanted, jsontext.dumps(value)) for value in values)
