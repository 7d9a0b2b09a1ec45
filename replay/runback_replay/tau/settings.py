"""Which of τ-bench's tasks a run takes. This is stored with the run, and imports no benchmark."""

from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from runback_proxy.errors import RunbackError

Domain: TypeAlias = Literal["retail", "airline", "telecom"]
PackageName: TypeAlias = Literal["tau2", "tau_bench"]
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


def domain_named(name: str) -> Domain:
    for domain in DOMAINS:
        if domain == name.strip().lower():
            return domain
    raise RunbackError(f"There is no domain {name!r}. Choose from {', '.join(DOMAINS)}.")
