"""Which of τ-bench's tasks a run takes. This is stored with the run, and imports no benchmark."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from runback_proxy.errors import RunbackError

Domain: TypeAlias = Literal["retail", "airline", "telecom"]
PackageName: TypeAlias = Literal["tau2", "tau_bench"]
AgentStrategy: TypeAlias = Literal["tool-calling", "react", "act"]
DOMAINS: tuple[Domain, ...] = get_args(Domain)


class BenchSource(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="tau-bench", tag_field="kind"):
    """No `domains` means all that there are, and no `split` each domain's standard set.

    `tasks` is the absolute path of a file that replaces the package's tasks. `limit` holds for each domain.
    `max_steps` replaces the benchmark's own limit, and is counted as the benchmark counts.
    """

    domains: tuple[Domain, ...] = ()
    split: str | None = None
    task_ids: tuple[str, ...] = ()
    limit: int | None = None
    tasks: str | None = None
    solo: bool = False
    max_steps: int | None = None
    package: PackageName | None = None

    def __post_init__(self) -> None:
        for name, value in (("limit", self.limit), ("max_steps", self.max_steps)):
            if value is not None and value < 1:
                raise RunbackError(f"{name} must be at least 1, not {value}.")
        if self.package not in (None, *get_args(PackageName)):
            raise RunbackError(f"There is no package {self.package!r}. Choose from tau2 and tau_bench.")


def bench_source(
    domains: Iterable[str] | str,
    split: str | None,
    task_ids: Iterable[str | int] | str,
    tasks: str | Path | None,
    *,
    limit: int | None,
    solo: bool,
    max_steps: int | None,
    package: PackageName | None,
) -> BenchSource:
    """From options as people write them: in any case, and with several values between commas."""
    return BenchSource(
        domains=tuple(map(domain_named, _listed(domains))),
        split=split.strip().lower() if split else None,
        task_ids=_listed(task_ids),
        limit=limit,
        tasks=str(Path(tasks).resolve()) if tasks else None,
        solo=solo,
        max_steps=max_steps,
        package=package,
    )


def domain_named(name: str) -> Domain:
    for domain in DOMAINS:
        if domain == name.strip().lower():
            return domain
    raise RunbackError(f"There is no domain {name!r}. Choose from {', '.join(DOMAINS)}.")


def _listed(values: Iterable[str | int] | str) -> tuple[str, ...]:
    texts = [values] if isinstance(values, str) else map(str, values)
    return tuple(dict.fromkeys(part.strip() for text in texts for part in text.split(",") if part.strip()))
