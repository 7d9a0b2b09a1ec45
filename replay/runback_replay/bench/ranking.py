"""Runs ranked by pass^k, with what they cost. Only runs of the same scenarios are ranked together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Usage
from runback_proxy.store.store import Store
from runback_replay.basics.settlement import Effect
from runback_replay.formats.leaderboard import Leaderboard, PublishedScore
from runback_replay.formats.records import content_id
from runback_replay.models.metering import Spend, add_spends, cost_of
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import RunResults, load_run
from runback_replay.scoring.scores import summarise
from runback_replay.specs.run_settings import RealAgentSettings

_LATEST_RUNS = 1000
# Small enough to be priced at a model's lowest tier.
_SAMPLE_TOKENS = 1000


class Standing(Struct, frozen=True, kw_only=True):
    """Cost, tokens and seconds are the agent's own, and None where they are unknown.

    `price` is in dollars per million input and output tokens. `published_price`: it came from a published
    entry. `customer` describes who played the customer, which moves a score too.
    """

    rank: int = 0
    run: str
    model: str
    agent: str
    customer: str
    score: float
    interval: tuple[float, float]
    pass_hat_k: dict[int, float]
    coverage: float
    people: dict[Effect, int]
    cost_per_pass: float | None
    price: tuple[float, float] | None
    published_price: bool
    tokens_per_trial: float | None
    seconds_per_call: float | None
    seconds_per_trial: float | None


@dataclass(frozen=True, slots=True)
class Board:
    """Runs of the same scenarios, ranked.

    `digest` is equal for boards of the same version of the same scenarios.
    """

    name: str
    digest: str
    scenarios: int
    k: int
    do_nothing: float
    standings: list[Standing]
    tasks_note: str | None = None


@dataclass(frozen=True, slots=True)
class Ranking:
    """Every leaderboard that the stored runs make up.

    `left_out` says why each run that was not ranked was not.
    """

    boards: list[Board]
    left_out: list[str]


def load_runs(store: Store, refs: Sequence[str]) -> list[RunResults]:
    """With no `refs`, the store's latest."""
    refs = refs or [progress.run.id for progress in RunRepository(store).latest(_LATEST_RUNS)]
    return list({results.run.id: results for results in (load_run(store, ref) for ref in refs)}.values())


def rank(
    runs: Iterable[RunResults], k: int | None = None, published: Sequence[PublishedScore] = ()
) -> Ranking:
    """Without `k`, each board takes the highest that all of its runs have trials for."""
    groups: defaultdict[str, list[RunResults]] = defaultdict(list)
    left_out = []
    for results in runs:
        run = results.run
        if len(results.trials) < run.planned:
            left_out.append(f"{run.id} is unfinished")
        elif all(trial.grade.verdict == "error" for trial in results.trials):
            left_out.append(f"every trial of {run.id} ended in an error")
        elif k is not None and run.settings.trials < k:
            left_out.append(f"{run.id} has fewer than {k} trials of each scenario")
        else:
            groups[_digest(results)].append(results)
    return Ranking([_board(group, k, published) for group in groups.values()], left_out)


def as_leaderboard(ranking: Ranking, published: Sequence[Leaderboard]) -> Leaderboard:
    """Our entries first, and then the published ones as they came. Each keeps the rank of its own board."""
    ours = [_entry(board, standing) for board in ranking.boards for standing in board.standings]
    entries = [*ours, *(entry for board in published for entry in board.entries)]
    if not entries:
        raise RunbackError(f"There is nothing to rank: {'; '.join(ranking.left_out) or 'no run is stored'}.")
    if not ours:
        return replace(published[0], entries=entries, total_models=len(entries))
    return Leaderboard(
        benchmark_id="runback",
        benchmark_name="; ".join(dict.fromkeys(board.name for board in ranking.boards)),
        benchmark_description=(
            "pass^k as measured by Runback. Only entries with the same `runback.board` are comparable. "
            "Entries without one were published elsewhere."
        ),
        max_score=1.0,
        categories=["agents", "tool_calling"],
        modality="text",
        total_models=len(entries),
        entries=entries,
    )


def _digest(results: RunResults) -> str:
    return content_id(
        results.run.provenance.digest, sorted(scenario.id for scenario in results.run.scenarios)
    )


def _board(runs: Sequence[RunResults], k: int | None, published: Sequence[PublishedScore]) -> Board:
    k = k or min(results.run.settings.trials for results in runs)
    standings = sorted(
        (_standing(results, k, published) for results in runs),
        key=lambda each: (-round(each.score, 9), each.cost_per_pass is None, each.cost_per_pass),
    )
    ranked = [
        replace(standing, rank=1 + sum(other.score > standing.score + 1e-9 for other in standings))
        for standing in standings
    ]
    first = runs[0]
    note = next(filter(None, (each.run.provenance.note for each in runs)), None)
    return Board(
        first.run.provenance.name, _digest(first), len(first.run.scenarios), k, first.do_nothing, ranked, note
    )


def _standing(results: RunResults, k: int, published: Sequence[PublishedScore]) -> Standing:
    run, trials = results.run, len(results.trials)
    score = summarise(results.results)
    estimate = score.curve[k - 1].estimate
    model = ", ".join(sorted({scenario.model for scenario in run.scenarios if scenario.model}))
    # Trials that were cut off by a stop would make a run that was resumed look dearer.
    spend = add_spends(trial.spend for trial in results.trials).get("agent", Spend())
    metered = bool(spend.calls) and not spend.unmetered
    known = _known_price(results, model)
    borrowed = None if known else _published_price(model, published)
    cost = spend.cost if spend.calls else None
    if cost is None and borrowed and metered:
        cost = (spend.input_tokens * borrowed[0] + spend.output_tokens * borrowed[1]) / 1e6
    passes = score.verdicts["pass"]
    customer = run.settings.customer
    return Standing(
        run=run.id,
        model=model,
        agent=_describe_agent(results),
        customer=f"{customer.model.model or model} ({customer.strategy})" if customer.model else "no model",
        score=estimate.value,
        interval=(estimate.low, estimate.high),
        pass_hat_k=score.pass_hat_k,
        coverage=score.coverage,
        people=score.people,
        cost_per_pass=cost / passes if cost is not None and passes else None,
        price=known or borrowed,
        published_price=borrowed is not None,
        tokens_per_trial=(spend.input_tokens + spend.output_tokens) / trials if metered else None,
        seconds_per_call=spend.seconds / spend.calls if spend.calls else None,
        seconds_per_trial=spend.seconds / trials if spend.calls else None,
    )


def _describe_agent(results: RunResults) -> str:
    settings = results.run.settings
    if isinstance(settings.agent, RealAgentSettings):
        return settings.name or "own agent"
    return settings.name or settings.agent.strategy + ", new prompt" * (settings.agent.prompt is not None)


def _known_price(results: RunResults, model: str) -> tuple[float, float] | None:
    settings = results.run.settings.agent.model
    reading = cost_of(settings, model, Usage(_SAMPLE_TOKENS, 0))
    writing = cost_of(settings, model, Usage(0, _SAMPLE_TOKENS))
    if reading is None or writing is None:
        return None
    return round(reading * 1e6 / _SAMPLE_TOKENS, 6), round(writing * 1e6 / _SAMPLE_TOKENS, 6)


def _published_price(model: str, published: Sequence[PublishedScore]) -> tuple[float, float] | None:
    """A router puts its provider before the model's name."""
    names = (model.lower(), model.lower().rpartition("/")[2])
    for entry in published:
        named = entry.model_id.lower() in names or (entry.model_name or "").lower() in names
        if named and entry.input_cost_per_million is not None and entry.output_cost_per_million is not None:
            return entry.input_cost_per_million, entry.output_cost_per_million
    return None


def _entry(board: Board, standing: Standing) -> PublishedScore:
    details = msgspec.to_builtins(standing, str_keys=True)
    for shown in ("rank", "model", "score", "price"):
        del details[shown]
    return PublishedScore(
        rank=standing.rank,
        model_id=standing.model,
        model_name=standing.model,
        benchmark_score=standing.score,
        normalized_score=standing.score,
        verified=False,
        self_reported=False,
        input_cost_per_million=standing.price[0] if standing.price else None,
        output_cost_per_million=standing.price[1] if standing.price else None,
        runback={
            "board": board.digest,
            "dataset": board.name,
            "tasks_note": board.tasks_note,
            "scenarios": board.scenarios,
            "k": board.k,
            **details,
        },
    )
