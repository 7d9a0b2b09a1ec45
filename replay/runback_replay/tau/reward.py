"""The benchmark's own reward, which is the verdict, from a task's gold actions; and our stricter checks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from runback_proxy import jsontext
from runback_proxy.messages import Message
from runback_replay.basics import paths
from runback_replay.basics.values import same
from runback_replay.basics.verdict import FailureType, Grade, Verdict
from runback_replay.customers.language import identifiers, mentions, needs_answer, split_stop
from runback_replay.formats.tau_original import HAND_OFF
from runback_replay.grading.diff import ABSENT, Differ
from runback_replay.grading.judge import Judge, JudgeError, not_checked, unmet
from runback_replay.grading.told import was_told
from runback_replay.tau.database import State
from runback_replay.tau.protocol import InstalledDomain, describe
from runback_replay.tau.tasks import Action, Basis, Task
from runback_replay.tau.world import BenchWorld

# The names under which a grade's `checks` hold ours. The benchmark's own go by their `reward_basis`.
# A pass that misses one of these would not have passed Runback's grader.
STRICTER = {
    "told": "a required value was only part of something else",
    "hand-off": "a required hand-off was missed",
    "judge": "the judge denied an assertion that the reward leaves out",
}
# A failure that misses one of these may not be the agent's.
EXCUSES = {
    "spelling": "the state differs only in the order of a list or the spelling of a number",
    "answered": "the customer asked for something and left in the same message",
    "facts": "the customer made up an id",
}
# Lists whose order means nothing.
_UNORDERED = (
    *("reservations.*.passengers", "reservations.*.payment_history", "users.*.reservations"),
    *("orders.*.return_items", "orders.*.exchange_items", "orders.*.exchange_new_items"),
)


@dataclass(frozen=True, slots=True)
class Gold:
    """What a task's gold actions lead to.

    `faults` make the task invalid. `refused_reads` leave no mark, and some tasks have them on purpose.
    """

    start: State
    end: State
    faults: tuple[str, ...]
    refused_reads: tuple[str, ...]


def compute_gold(domain: InstalledDomain, task: Task) -> Gold:
    """Raises `ValueError` for a task that cannot be set up, or whose assertions cannot be asked."""
    criteria = task.criteria
    environment = domain.open(task)
    start = environment.state()
    faults: list[str] = []
    refused_reads: list[str] = []
    for action in criteria.actions or ():
        answer = environment.act(action)
        if answer.refused:
            problem = f"its gold action {action.name} fails: {answer.content.removeprefix('Error: ')}"
            (refused_reads if domain.reads(action.name) else faults).append(problem)
    end = environment.state()
    for assertion in criteria.env_assertions or ():
        try:
            holds = environment.holds(assertion)
        except Exception as error:
            raise ValueError(f"its assertion {assertion.func_name} cannot be checked: {error}") from None
        if not holds:
            faults.append(f"its gold actions do not satisfy its assertion {assertion.func_name}")
    if "DB" in criteria.reward_basis and domain.customer_tools:
        # τ² takes its gold state without letting the two sides settle, and the score has to match.
        environment = domain.open(task)
        for action in criteria.actions or ():
            environment.act(action, settle=False)
        end = environment.state()
    return Gold(start, end, tuple(faults), tuple(refused_reads))


@dataclass(frozen=True, slots=True)
class _Miss:
    """One of the benchmark's checks that a trial did not meet."""

    text: str
    failure: FailureType | None = None


async def grade_trial(
    task: Task, gold: Gold, world: BenchWorld, messages: Sequence[Message], ending: str, judge: Judge | None
) -> Grade:
    """`ending` is spelled as τ² spells it. `messages` are those that the agent saw."""
    handed_off = any(action.name == HAND_OFF for action in world.actions)
    if ending not in ("user_stop", "agent_stop"):
        failure: FailureType | None = "step limit" if ending in ("max_steps", "too_many_errors") else None
        return Grade("fail", describe(ending), failure, handed_off=handed_off, checks={ending: False})

    state = world.environment.state()
    # In the original, words that come with a tool call never reach the customer.
    said = [m.text for m in messages if m.role == "assistant" and not (world.rules.original and m.tool_calls)]
    tests: dict[Basis, Callable[[], Iterator[_Miss]]] = {
        "DB": lambda: _state_misses(task, gold, state),
        "ENV_ASSERTION": lambda: _assertion_misses(task, world),
        "ACTION": lambda: _action_misses(task, world.actions),
        "COMMUNICATE": lambda: _telling_misses(task, said),
    }
    basis = task.criteria.reward_basis
    found: dict[str, list[_Miss]] = {name: list(test()) for name, test in tests.items() if name in basis}
    checks = _our_checks(task, gold, state, messages, handed_off)

    assertions = task.criteria.nl_assertions or []
    denied, doubt = await _ask_judge(assertions, messages, judge)
    if denied is not None and "NL_ASSERTION" in basis:
        found["NL_ASSERTION"] = [_Miss(text) for text in denied]
    elif denied is not None and assertions:
        checks["judge"] = not denied
    misses = [miss for each in found.values() for miss in each]

    verdict: Verdict = "pass"
    reason = f"the benchmark's checks hold: {', '.join(found) or 'it has none'}"
    if misses:
        verdict, reason = "fail", misses[0].text + f" (and {len(misses) - 1} more)" * (len(misses) > 1)
    elif doubt and "NL_ASSERTION" in basis:
        verdict, reason = "error" if judge else "inconclusive", doubt
    remarks = STRICTER if verdict == "pass" else EXCUSES
    notes = [
        *(text for name, text in remarks.items() if checks.get(name) is False),
        *(denied or () if "judge" in checks else ()),
        *([doubt] if doubt and doubt != reason else ()),
        *(f"the task is invalid: {fault}" for fault in gold.faults),
    ]
    return Grade(
        verdict,
        reason,
        misses[0].failure if misses else None,
        tuple(miss.text for miss in misses),
        tuple(notes),
        handed_off,
        checks={name: not each for name, each in found.items()} | checks,
    )


async def _ask_judge(
    assertions: Sequence[str], messages: Sequence[Message], judge: Judge | None
) -> tuple[list[str] | None, str | None]:
    """The assertions that the judge denies, or else why that is not known."""
    if not assertions:
        return [], None
    if judge is None:
        return None, not_checked(assertions)
    try:
        return await unmet(assertions, messages, judge), None
    except JudgeError as error:
        return None, str(error)


def _state_misses(task: Task, gold: Gold, state: State) -> Iterator[_Miss]:
    unchecked = task.criteria.actions is None and task.criteria.env_assertions is None
    if unchecked or state.exact == gold.end.exact:
        return
    differences = list(Differ().differences(gold.end.document, state.document))
    for difference in sorted(differences, key=lambda each: isinstance(each.expected, (dict, list))):
        before = paths.get(gold.start.document, difference.place, ABSENT)
        if same(before, difference.got):
            yield _Miss(str(difference), "missing action")
        else:
            untouched = same(before, difference.expected)
            yield _Miss(str(difference), "unintended action" if untouched else "wrong argument")
    if not differences:
        yield _Miss("the state's hash differs, since a number is spelled another way", "wrong argument")


def _assertion_misses(task: Task, world: BenchWorld) -> Iterator[_Miss]:
    for assertion in task.criteria.env_assertions or ():
        if not world.environment.holds(assertion):
            asked = f"{assertion.func_name} {jsontext.dumps(assertion.arguments)}"
            yield _Miss(f"{asked} is not {jsontext.dumps(assertion.assert_value)}", "missing action")


def _action_misses(task: Task, made: Sequence[Action]) -> Iterator[_Miss]:
    for gold in task.criteria.actions or ():
        if not any(_matches(gold, action) for action in made):
            yield _Miss(f"{gold.name} {jsontext.dumps(gold.arguments)} was never called", "missing action")


def _matches(gold: Action, made: Action) -> bool:
    """Unless the task names them, τ² compares only the arguments that the call happened to give."""
    compared = made.arguments if gold.compare_args is None else gold.compare_args
    return gold.name == made.name and all(
        gold.arguments.get(name, ABSENT) == made.arguments.get(name, ABSENT) for name in compared
    )


def _telling_misses(task: Task, said: Sequence[str]) -> Iterator[_Miss]:
    for value in task.criteria.communicate_info or ():
        if not any(value.lower() in text.lower().replace(",", "") for text in said):
            yield _Miss(f"the customer was not told {jsontext.dumps(value)}", "value not told")


def _our_checks(
    task: Task, gold: Gold, state: State, messages: Sequence[Message], handed_off: bool
) -> dict[str, bool]:
    criteria = task.criteria
    checks = {}
    heard = "\n".join(m.text for m in messages if m.role == "assistant")
    if criteria.communicate_info:
        plain = heard.replace(",", "")
        checks["told"] = all(was_told(v, heard) or was_told(v, plain) for v in criteria.communicate_info)
    if any(action.name == HAND_OFF for action in criteria.actions or ()):
        checks["hand-off"] = handed_off
    if "DB" in criteria.reward_basis and state.exact != gold.end.exact:
        comparison = Differ(unordered=[paths.parse(pattern) for pattern in _UNORDERED])
        checks["spelling"] = any(comparison.differences(gold.end.document, state.document))
    if messages and messages[-1].role == "user":
        words, stopped = split_stop(messages[-1].text)
        checks["answered"] = not (stopped and needs_answer(words))
    if spoken := [m.text for m in messages if m.role == "user"]:
        known = f"{jsontext.dumps(task.definition['user_scenario'])}\n{task.ticket}\n{heard}".replace(
            "\\n", " "
        )
        # A customer with tools of their own learns ids that the agent's side never shows.
        if "customer_side" not in state.document:
            checks["facts"] = all(mentions(known, value) for text in spoken for value in identifiers(text))
    return checks
