"""What a reader must know to trust a figure. Each notice is given only where it is true of the run.

To add one, write a function that yields it and mark it `@_topic`. Every format then shows it, as
prominently as its weight asks.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from runback_replay.basics.wording import count, excerpt, listed, percent
from runback_replay.pilots.results import PilotResults
from runback_replay.reports import shortcuts
from runback_replay.reports.audit import audit_warnings, caught_sentence
from runback_replay.reports.second_opinions import judge_record, judge_text, peoples_part
from runback_replay.reports.setup import models_of
from runback_replay.runs.results import RunResults
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.run_settings import RealAgentSettings, SuiteSource, limits_of
from runback_replay.trials.record import RunRecord

_LONGEST_REASON = 200
_MORE_GUESSES = 0.05
_STAND_IN = "stand-in"


class Weight(IntEnum):
    """How much a notice matters, and so where it is shown."""

    DETAIL = 0  # Reports give it in full, and the terminal only names it.
    WARNING = 1  # It changes how the score is read, so the terminal, pytest and JUnit give it too.
    BANNER = 2  # It comes before any figure.


@dataclass(frozen=True, slots=True)
class Notice:
    """One thing to know about a run. `advice` says what to do about it, and is left out of JSON."""

    title: str
    text: str
    weight: Weight = Weight.DETAIL
    advice: str = ""

    @property
    def body(self) -> str:
        return f"{self.text} {self.advice}".rstrip()

    def __str__(self) -> str:
        return f"{self.title}. {self.body}"


Topic = Callable[[PilotResults], Iterator[Notice]]
_TOPICS: list[Topic] = []


def notices(results: PilotResults, least: Weight = Weight.WARNING) -> list[Notice]:
    """Those of at least this weight, in the order of the topics below."""
    return [notice for topic in _TOPICS for notice in topic(results) if notice.weight >= least]


def _topic(topic: Topic) -> Topic:
    _TOPICS.append(topic)
    return topic


def stand_in_notice(results: PilotResults) -> Notice | None:
    roles: dict[str, set[str]] = {}
    for arm in results.arms:
        for role, models in models_of(arm.run).items():
            if found := {model for model in models if model.lower().startswith(_STAND_IN)}:
                roles.setdefault(role, set()).update(found)
    if not roles:
        return None
    names = sorted(set().union(*roles.values()))
    text = (
        f"A few rules with seeded mistakes ({listed(names)}) played the {listed(list(roles))}. Their scores, "
        "tokens and times say nothing about any real model, and any prices are nominal."
    )
    return Notice("A stand-in, not a real model", text, Weight.BANNER)


def unfinished_notice(results: PilotResults) -> Notice | None:
    if results.finished:
        return None
    done, planned = sum(len(arm.trials) for arm in results.arms), sum(arm.run.planned for arm in results.arms)
    status = results.arms[0].run.status
    why = {"running": "It is still running", "capped": "It reached its spending cap"}.get(
        status, "It was stopped"
    )
    rest = "" if status == "running" else f" {_resume(results)} runs the rest."
    text = f"{why}: {done:,} of {count(planned, 'trial')} are done, and figures may change.{rest}"
    return Notice("Unfinished", text, Weight.BANNER, "Give it a higher --max-cost." * (status == "capped"))


def unlabelled_notices(unlabelled: int, scenarios: int, *, compared: bool) -> Iterator[Notice]:
    """Takes counts, since a results file has no run to describe."""
    if unlabelled:
        text = (
            f"In {unlabelled:,} of {count(scenarios, 'scenario')}, nobody has labelled the recording a "
            'success or reviewed it. There a pass means "same result as recorded", not "correct": an agent '
            "that puts a recorded mistake right fails."
        )
        text += " So this report does not say which arm is right." * compared
        yield Notice("The references are unlabelled", text, Weight.WARNING)


def resume_command(run: RunRecord) -> str:
    """The command that runs its errored and missing trials."""
    single = "bench" if isinstance(run.settings.source, BenchSource) else "replay"
    return f"runback {'pilot' if run.pilot else single} --resume {run.pilot or run.id}"


def _resume(results: PilotResults) -> str:
    return f'"{resume_command(results.arms[0].run)}"'


def _gaps_advice(results: PilotResults) -> str:
    trials = (trial for arm in results.arms for trial in arm.trials if trial.grade.verdict == "inconclusive")
    if not any(trial.sources.keys() & {"unknown", "guessed"} for trial in trials):
        return ""
    return f'"runback gaps {results.pilot.id}" lists what the world lacked, and takes your answers.'


def _by_arm(results: PilotResults, say: Callable[[RunResults], str]) -> str:
    """What is said of each arm, under its name if there are several."""
    if len(results.arms) == 1:
        return say(results.arms[0])
    return "; ".join(f"{say(arm)} for {name}" for name, arm in zip(results.names, results.arms, strict=True))


@_topic
def _state(results: PilotResults) -> Iterator[Notice]:
    yield from filter(None, [stand_in_notice(results), unfinished_notice(results)])
    if note := results.arms[0].run.provenance.note:
        yield Notice("Which tasks ran", note, Weight.BANNER)


@_topic
def _customers(results: PilotResults) -> Iterator[Notice]:
    run = results.arms[0].run
    customer, source = run.settings.customer, run.settings.source
    if isinstance(source, BenchSource) and source.solo:
        yield Notice("There was no customer", "The agent worked from a ticket, so no dialogue was tested.")
    elif customer.strategy == "script":
        yield Notice(
            "The customers were scripted",
            "They repeat their recorded words. An agent that asks something new gets no real answer, and "
            "nobody reacts to its tone or loses patience.",
        )
    elif customer.strategy == "human":
        yield Notice(
            "A person played the customers", "They worked from a brief, and knew that it was a test."
        )
    else:
        models = models_of(run)["customer"]
        text = f"A model ({listed(models)}) played them from a brief. Real customers may behave otherwise."
        if any(set(models) & set(models_of(arm.run)["agent"]) for arm in results.arms):
            text += " The same model played an agent, and may be unusually easy for it to understand."
        yield Notice("The customers were simulated", text)
    if blamed := sum((arm.blamed for arm in results.arms), Counter[str]()):

        def reruns(arm: RunResults) -> str:
            return count(sum(min(len(trial.blamed), customer.reruns) for trial in arm.trials), "rerun")

        kinds = ", ".join(f"{kind}: {number:,}" for kind, number in blamed.most_common())
        yield Notice(
            "The customer strayed from its brief",
            f"That happened in {count(blamed.total(), 'attempt')} ({kinds}), and led to "
            f"{_by_arm(results, reruns)}. Only a trial's last attempt is graded, so what the agent did in "
            "the others is not in the score.",
            Weight.WARNING,
        )


@_topic
def _traffic(results: PilotResults) -> Iterator[Notice]:
    arm = results.arms[0]
    run = arm.run
    if isinstance(run.settings.source, BenchSource):
        yield Notice(
            "These are a benchmark's tasks",
            "They are not your traffic, and a model may have met them in training.",
        )
        return
    tested = Counter(scenario.job for scenario in run.scenarios if scenario.job)
    traffic, total = run.provenance.jobs, run.provenance.conversations
    if arm.traffic_share is None or total is None:
        text = "The suite does not say how much traffic it was mined from."
    else:
        text = (
            f"The {count(len(run.scenarios), 'scenario')} stand for {percent(arm.traffic_share)} of the "
            f"{count(total, 'recorded conversation')}."
        )
    if tested:
        text += f" Jobs covered: {listed([f'{job} ({size:,})' for job, size in tested.most_common()])}."
    if missing := sorted((job for job in traffic if job not in tested), key=lambda job: -traffic[job]):
        share = percent(sum(traffic[job] for job in missing) / (sum(traffic.values()) or 1))
        text += f" No scenario covers {listed(missing)}: {share} of the traffic."
    yield Notice(
        "Only these jobs were tested",
        f"{text} Every scenario weighs the same, however common its job.",
        Weight.WARNING if missing else Weight.DETAIL,
    )
    outcomes = Counter(scenario.outcome for scenario in run.scenarios)
    if outcomes["success"] and not outcomes["failure"]:
        text = (
            f"{outcomes['success']:,} of {count(len(run.scenarios), 'scenario')} came from conversations "
            "labelled a success, and none from a failure. That flatters the recorded agent: whatever it gets "
            "wrong on live traffic is missing."
        )
        text += " A candidate gets no credit for solving that." * (len(results.arms) > 1)
        yield Notice("No recorded failure was tested", text)
    if wrong := arm.known_wrong:
        text = f"These came from failed conversations, and nobody has corrected them: {listed(wrong)}."
        yield Notice(
            "Some scenarios expect the wrong result", f"{text} Repeating the mistake passes.", Weight.WARNING
        )
    if run.settings.split != "test":
        yield Notice(
            "The scenarios were not held out",
            "The run was not limited to the test split. An agent tuned on this traffic may have met them.",
        )


@_topic
def _references(results: PilotResults) -> Iterator[Notice]:
    arm = results.arms[0]
    scenarios = arm.run.scenarios
    unlabelled = sum(not scenario.trusted for scenario in scenarios)
    yield from unlabelled_notices(unlabelled, len(scenarios), compared=len(results.arms) > 1)
    idle = sum(scenario.do_nothing for scenario in scenarios)
    text = (
        f"It passes {idle:,} of {count(len(scenarios), 'scenario')}, in which nothing had to change. Read "
        "every score against that, not against 0."
        if idle
        else "It passes none of the scenarios."
    )
    yield Notice(f"An agent that does nothing scores {arm.do_nothing:.3f}", text)


@_topic
def _graders(results: PilotResults) -> Iterator[Notice]:
    if part := peoples_part(results):
        text, is_decisive = part
        yield Notice("People decided some trials", text, Weight.BANNER if is_decisive else Weight.WARNING)
    source = results.arms[0].run.settings.source
    if isinstance(source, SuiteSource) and source.checks:
        yield Notice("Your own checks took part", f"Every trial had to pass {listed(list(source.checks))}.")
    if record := judge_record(results):
        advice = f'"runback settle {results.pilot.id} --which judged" asks for your own verdicts.'
        yield Notice("A model judged the answers", judge_text(results, record), Weight.WARNING, advice)
        return
    if isinstance(source, SuiteSource) and results.arms[0].run.provenance.version > 1:
        yield Notice(
            "No judge read the answers",
            "Of what the agent said, only what a scenario lists was checked. A wrong explanation can pass.",
            advice="--judge-answers has a model hold them against the recording's.",
        )
    if any("judge" in own.spend for own in results.arms):
        yield Notice("A model judged some checks", "Nothing here measures how often that judge is right.")


@_topic
def _audit(results: PilotResults) -> Iterator[Notice]:
    if audit := results.arms[0].audit:
        warnings = audit_warnings(audit)
        text = " ".join(warnings) or "A pass says nothing about a fault that its scenario would miss."
        yield Notice(caught_sentence(audit).rstrip("."), text, Weight.WARNING if warnings else Weight.DETAIL)


@_topic
def _redone(results: PilotResults) -> Iterator[Notice]:
    redone = [arm.run for arm in results.arms if arm.run.redone]
    if not redone:
        return
    text = f"{_by_arm(results, lambda arm: count(arm.run.redone, 'trial'))}, whatever their verdicts."
    is_afresh = not all(run.can_continue_trials for run in redone)
    if is_afresh:
        text += (
            " Some had to start again, and may not have met the gap the second time. That favours trials "
            "that stay close to the recording, so take a final figure from a new run."
        )
    else:
        text += " Each went on from the call whose answer had changed."
    yield Notice(
        "Trials were redone once their gaps had answers", text, Weight.WARNING if is_afresh else Weight.DETAIL
    )


@_topic
def _world(results: PilotResults) -> Iterator[Notice]:
    source = results.arms[0].run.settings.source
    if not isinstance(source, SuiteSource):
        return

    def sources(arm: RunResults) -> str:
        return listed([f"{number:,} {name}" for name, number in arm.sources.most_common()]) or "none"

    answers = f"Its answers to tools: {_by_arm(results, sources)}."
    if source.world.kind != "learned":
        yield Notice("The world was a test backend", f"Production may answer otherwise. {answers}")
        return
    yield Notice(
        "The world was learned from traffic",
        f"{answers} A learned world favours the agent that it was learned from: one that takes another path "
        "gets more answers that are guessed or unknown. How often a derived answer is wrong was not measured "
        'here; "runback fidelity" does that.',
        Weight.WARNING
        if any(arm.sources["guessed"] or arm.sources["unknown"] for arm in results.arms)
        else Weight.DETAIL,
    )


@_topic
def _guessed_passes(results: PilotResults) -> Iterator[Notice]:
    def share(arm: RunResults) -> float:
        passes = (trial for trial in arm.trials if trial.grade.verdict == "pass")
        return sum("guessed" in trial.sources for trial in passes) / max(len(arm.trials), 1)

    if any(share(arm) > share(results.arms[0]) + _MORE_GUESSES for arm in results.arms[1:]):
        shares = _by_arm(results, lambda arm: percent(share(arm)))
        yield Notice(
            "A candidate's passes rest on more guesses",
            f"The share of trials that passed after a guessed answer is {shares}. A guess can hide a fault: "
            "a search that leaves out a filter gets only the rows that were recorded.",
            Weight.WARNING,
            f'To check those passes, answer the gaps that "runback gaps {results.pilot.id}" lists.',
        )


@_topic
def _open_trials(results: PilotResults) -> Iterator[Notice]:
    titles = {"inconclusive": "Some trials were inconclusive", "error": "Some trials ended in an error"}
    for verdict, title in titles.items():
        reasons = Counter(
            t.grade.reason for arm in results.arms for t in arm.trials if t.grade.verdict == verdict
        )
        if not reasons:
            continue

        def share(arm: RunResults, verdict: str = verdict) -> str:
            return f"{sum(t.grade.verdict == verdict for t in arm.trials):,} of {len(arm.trials):,}"

        text = f"{_by_arm(results, share)}. They count as not passed, though they might have."
        if any(comparison and comparison.ruling.assumed for comparison in results.comparisons):
            text += " The decision allows for any rate of passing, if it is the same in both arms."
        elif len(results.arms) > 1:
            text += " The decision allows for both."
        reason = excerpt(reasons.most_common(1)[0][0], _LONGEST_REASON)
        advice = f"{_resume(results)} runs them again." if verdict == "error" else _gaps_advice(results)
        if verdict == "inconclusive":
            advice = f'{advice} "runback settle {results.pilot.id}" lets you decide them yourself.'.lstrip()
        yield Notice(title, f"{text} For example: {reason.rstrip('.')}.", Weight.WARNING, advice)


@_topic
def _agents(results: PilotResults) -> Iterator[Notice]:
    arms: dict[tuple[str, str, Weight], list[str]] = {}
    for name, arm in zip(results.names, results.arms, strict=True):
        agent = arm.run.settings.agent
        limits = limits_of(agent)
        weight = Weight.WARNING if limits else Weight.DETAIL
        if isinstance(agent, RealAgentSettings):
            title = "The backend was swapped" if agent.served else "The agent ran in a sandbox"
            arms.setdefault((title, " ".join(limits), weight), []).append(name)
        elif isinstance(arm.run.settings.source, SuiteSource):
            text = "A prompt and the recorded tools ran in a plain loop. None of your agent's own code ran."
            arms.setdefault(("The agent was rebuilt", " ".join([text, *limits]), weight), []).append(name)
        if arm.adjusted:
            arms.setdefault(("Calls had to be changed", " ".join(arm.adjusted), Weight.WARNING), []).append(
                name
            )
    for (title, text, weight), names in arms.items():
        yield Notice(title + f" for {listed(names)}" * (len(names) < len(results.arms)), text, weight)


@_topic
def _shortcuts(results: PilotResults) -> Iterator[Notice]:
    for index, (name, arm) in enumerate(zip(results.names, results.arms, strict=True)):
        own = f" ({name})" * (len(results.arms) > 1)
        if why := shortcuts.never_applied(arm):
            yield Notice(f"The shortcuts never applied{own}", why, Weight.BANNER)
        for title, text in shortcuts.doubts(results, index):
            yield Notice(title + own, text, Weight.WARNING)


@_topic
def _side_calls(results: PilotResults) -> Iterator[Notice]:
    provenance = results.arms[0].run.provenance
    is_real = [isinstance(arm.run.settings.agent, RealAgentSettings) for arm in results.arms]
    if not provenance.side_calls or all(is_real):
        return
    share = provenance.side_cost_share
    text = (
        f"The recorded conversations had {count(provenance.side_calls, 'side call')}, such as guardrails and "
        f"titles{'' if share is None else f', which made up {percent(share)} of their cost'}. The rebuilt "
        "agent makes none, so its cost, and any saving, is of the dialogue alone."
    )
    text += " Your own agent's cost includes those that it makes, so the two do not compare." * any(is_real)
    weight = Weight.WARNING if len(results.arms) > 1 else Weight.DETAIL
    yield Notice("Side calls were not replayed", text, weight)


@_topic
def _statistics(results: PilotResults) -> Iterator[Notice]:
    if (candidates := len(results.arms) - 1) > 1:
        yield Notice(
            f"{candidates} candidates met one baseline",
            "Each interval holds by itself, so the chance that one of them misleads is above 5%. The "
            "candidates were not tested against each other. Confirm the one you pick in a new pilot.",
            Weight.WARNING,
        )
    if results.arms[0].run.settings.trials == 1:
        yield Notice("Each scenario ran once", "That says nothing about whether a pass would repeat.")


@_topic
def _prices(results: PilotResults) -> Iterator[Notice]:
    def unpriced(arm: RunResults) -> str:
        return count(sum(spend.unpriced for spend in arm.spend.values()), "call")

    callers = {caller: None for arm in results.arms for caller, spend in arm.spend.items() if spend.unpriced}
    if callers:
        yield Notice(
            "Some costs are unknown",
            f"The price or the usage is unknown for calls of the {listed(list(callers))}: "
            f"{_by_arm(results, unpriced)}. A cost with one in it is shown as unknown or a lower bound.",
        )
