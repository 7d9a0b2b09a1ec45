"""How a run's tasks compare with Sierra's own.

Task sets carry no version, and packages hold different revisions under the same ids. So each task is compared
by fingerprint, wherever it was loaded from.
"""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from runback_proxy import jsontext
from runback_replay.specs.bench_settings import Domain
from runback_replay.tau.tasks import Task

_REVISION = "Sierra's of August 2026 (tau2-bench a2c0247)"
# `fingerprint` of each of that revision's tasks, whose ids count from 0.
_FINGERPRINTS: dict[Domain, str] = {
    "airline": """
        e5cb91-98a8eb a5d976-ad1c5d 85fa65-78fe20 5ebaf2-0ae9de 05807d-7e9383 68e0da-8a99eb 54d495-118a6e
        5dc280-9a1d1d cb0202-f80489 178103-b06345 7b11de-d7ab0c 70259b-d8eeb1 f11b72-e77575 3d7b5c-aed5a5
        2aa457-eed144 f7a599-b60e29 8087df-5634f1 009ff0-f321ff 91b293-ebc699 7c8a46-bcdb64 980c12-a361f6
        1d9b06-af57de 777e52-53f07f 714c8e-c3a7f1 f51c68-63331a 6de78e-09c518 da098f-b938f5 7b260c-076af2
        67f9bf-842473 b459d1-f78f05 f18b4b-05a493 3aa3e8-8e82e2 c0eade-8fb2ce 319f3e-ea1bcb 8b8657-3eb957
        493e53-eeef0c fc890d-336f7d a1ce6c-2c6786 53dbe2-f47f67 329ed4-6ea8bd edf1ef-1be6fa 598032-833b60
        e6493f-9f4425 7b99c2-2fa537 74ba5a-a538cd 06f1d0-17850e 2c745a-367aec 768831-93f491 1b7f9f-dd285c
        1a03b6-dd285c
    """,
    "retail": """
        ba0ace-cc255b 964905-cc255b 48df28-955703 6b3f2f-d28edc 760f05-736a8f 8e1347-cc255b d77471-5f9cc7
        dda07e-5f9cc7 7e4b6f-5f9cc7 56728a-5f9cc7 a77fce-d86b95 485d0b-5f9cc7 102233-d86b95 7ae0e7-cc255b
        b563b6-5f9cc7 2b59d0-468219 1453e6-9246b3 2f478b-5f9cc7 5dc6dd-cc255b 051e6d-4acb56 4a9853-5eda8c
        5aeddc-8c3f08 6d6118-468219 21f26d-8ee5fa deebe2-4d7a3c 8e4eb0-5f9cc7 e2955c-fd46d8 e0f350-5f9cc7
        05e8bd-705208 ce8f53-5c85ce dbf799-853d52 a8a6b2-3111e3 641c27-853d52 4c7d97-0e2ed5 85b492-0e2ed5
        c2152f-468219 c47ea0-67d122 8985e5-de490b 7fd30a-de490b 8cf9be-ca6dc8 2775f6-822045 8d2a81-5eda8c
        297f72-5eda8c a4f13d-8d671a 6d369c-d89622 6f9f13-e5a72b 87bee0-3fd104 a96df1-944997 8ac810-5f9cc7
        86f260-5eda8c 367905-bd19bd bd7ec9-5f9cc7 529fab-cc255b f4165f-5f9cc7 4ef775-d8651c 671502-2190d4
        8136f2-468219 3aacbf-0fd5f6 694d90-5f9cc7 885423-25bc7b a40d05-0a35d5 983c32-cc255b 292c08-e179d9
        9a6cfd-613883 7ec70f-10a5a5 9a8322-67c6a3 2870cb-cc255b 5d763b-d37c94 97c5b9-1b38a6 3fe83b-3c370f
        74af91-509ab4 3c5cfa-98930f 8bcabf-98930f 539326-28ef10 ac05b1-98930f 01f0b3-28ef10 ff791a-e27138
        19289c-28ef10 5aa600-67c6a3 2095a5-28ef10 c4c2d2-28ef10 e22c0d-98930f 3f0a8e-28ef10 f163e5-28ef10
        8da3ed-28ef10 c78e27-28ef10 2ed330-98930f d60041-3c370f caa8da-28ef10 c17227-36f2aa 83013e-28ef10
        f93cc1-98930f 3b3323-98930f 5739c6-28ef10 86ef8a-28ef10 f949f8-08b242 0a5e1d-98930f f93551-98930f
        90fe5c-67c6a3 e916ac-98930f ed1949-98930f 933f1e-67c6a3 049f20-67c6a3 37c5f0-ecc249 265ca0-2ce316
        ccf9d9-267ba8 2ffe58-e50855 b153b1-3a4f84 6d90a2-fc4cce ab507e-b09b07 f11df0-bd2956 d873b8-6ff0e1
        eb563f-67c6a3 cbd594-a91e1c
    """,
}


class TaskSet(Struct, frozen=True):
    """The tasks that ran in one domain, and where they came from.

    `changed` has the ids of those whose instructions or gold actions are not Sierra's, and `regraded` of
    those that differ only in their checks. Both are None where no comparison was made.
    """

    origin: str
    tasks: int
    original: bool
    changed: list[str] | None = None
    regraded: list[str] | None = None


def fingerprint(task: Task) -> str:
    """A digest of what is asked and done, and one of how it is checked. Notes for readers do not count."""
    criteria = task.criteria
    actions = criteria.actions or []
    asked = [task.instruction, [(action.name, action.arguments, action.requestor) for action in actions]]
    checked = [
        sorted(criteria.reward_basis),
        [action.compare_args for action in actions],
        *(
            each or []
            for each in (criteria.env_assertions, criteria.communicate_info, criteria.nl_assertions)
        ),
    ]
    texts = (jsontext.canonical(msgspec.to_builtins(part)) for part in (asked, checked))
    return "-".join(hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6] for text in texts)


def compare_tasks(domain: Domain, tasks: Sequence[Task], origin: str, *, original: bool) -> TaskSet:
    """The original's tasks are not compared, since τ² rewrote and renumbered them."""
    if original or domain not in _FINGERPRINTS:
        return TaskSet(origin, len(tasks), original)
    known = {str(number): mark for number, mark in enumerate(_FINGERPRINTS[domain].split())}
    changed, regraded = [], []
    for task in tasks:
        ours, theirs = fingerprint(task), known.get(task.id, "")
        if ours.partition("-")[0] != theirs.partition("-")[0]:
            changed.append(task.id)
        elif ours != theirs:
            regraded.append(task.id)
    return TaskSet(origin, len(tasks), original, changed, regraded)


def describe_tasks(sets: Mapping[Domain, TaskSet]) -> str:
    """What to say beside a score: which tasks ran, and how to run Sierra's if these are not they."""
    sentences = [_compared(domain, own) for domain, own in sets.items()]
    if unlike := [domain for domain, own in sets.items() if own.changed or own.regraded or own.original]:
        sentences.append(
            "So this score is not comparable with one on Sierra's current tasks. To run those, clone "
            "https://github.com/sierra-research/tau2-bench and run "
            f"`runback bench --tasks tau2-bench/data/tau2/domains/{unlike[0]}/tasks.json`"
            + (", one domain at a time." if len(sets) > 1 else ".")
        )
    return " ".join(sentences)


def _compared(domain: Domain, own: TaskSet) -> str:
    ran = f"{domain.capitalize()}: {own.tasks:,} task{'s' * (own.tasks != 1)} from {own.origin}"
    if own.original:
        return f"{ran}, of the original τ-bench, which Sierra has since revised."
    if own.changed is None or own.regraded is None:
        return f"{ran}, not compared with Sierra's."
    kinds = {"other instructions or gold actions": own.changed, "only other checks": own.regraded}
    found = [
        f"{len(ids):,} {'has' if len(ids) == 1 else 'have'} {kind}" for kind, ids in kinds.items() if ids
    ]
    return (
        f"{ran}. Against {_REVISION}, {', and '.join(found)}."
        if found
        else f"{ran}, the same as {_REVISION}."
    )
