"""What a task's gold actions lead to, and whether they hold up."""

from dataclasses import dataclass

from runback_replay.tau.database import State
from runback_replay.tau.protocol import InstalledDomain
from runback_replay.tau.tasks import Task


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
