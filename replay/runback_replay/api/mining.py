"""Mining as a whole job: from options to a suite, with what a user should be warned of."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runback_proxy.errors import RunbackError
from runback_proxy.recorder.privacy import redactor_for
from runback_proxy.recorder.side_calls.sorting import read_rulings
from runback_proxy.store.store import Store
from runback_replay.api.auditing import audit_folder
from runback_replay.api.checking import File, declared, listed_words
from runback_replay.api.listener import Listener
from runback_replay.api.options import MineOptions, SelectionOptions, config_of, named_suite, store_of
from runback_replay.api.settings import model_settings
from runback_replay.basics.wording import count
from runback_replay.formats.selection import require_conversations, selection_of
from runback_replay.mining.miner import Mined, mine
from runback_replay.mining.model_briefs import Distilled, distil_briefs
from runback_replay.mining.sampling import Sampling
from runback_replay.specs.audit import Audit

# Auditing a scenario takes longer than mining it, and a summary needs only a sample.
_MOST_AUDITED = 200


def mine_suite(
    folder: File | None, options: MineOptions, listener: Listener
) -> tuple[Path, Mined, Distilled | None, Audit | None]:
    """Gives the suite's folder, what was mined, what came of a model writing the briefs, and an audit."""
    suite, db, config = named_suite(folder, options.get("suite")), store_of(options), config_of(options)
    if suite is None:
        raise RunbackError("Name the suite's folder, as in `runback mine suite`.")
    only: Mapping[str, Any] = {name: options.get(name) for name in declared(SelectionOptions)}
    selection = selection_of(**only)
    writer = model_settings(options, config=config) if options.get("model") else None
    sampling = Sampling(
        listed_words(options.get("jobs")),
        options.get("sample"),
        options.get("per_job"),
        options.get("distinct", False),
    )
    with Store.open(db) as store:
        require_conversations(store)
        redactor = redactor_for(db, config, options.get("redact", False))
        mined = mine(store, suite, selection, sampling, redactor, read_rulings(config))
    for phrase in mined.side_calls.unused:
        listener.warn(f"[agents] has {phrase!r}, which is in no recorded agent's name or prompt.")
    if mined.personal_data:
        listener.warn(
            f"The suite holds personal data ({', '.join(sorted(mined.personal_data))}). It would go into git "
            "and to the model that plays the customer. For pseudonyms, mine again with --redact."
        )
    if mined.converted:
        listener.warn(
            f"{suite} was converted to this redaction. What it held before is still in its git history, "
            "and in runs that were made from it."
        )
    if failed := mined.unreviewed["failure"]:
        listener.warn(
            f"{count(failed, 'scenario')} came from failed conversations: a pass there repeats the mistake. "
            "Correct `expect` in each and mark it reviewed, or delete it. Its file says FAILURE at the top."
        )
    distilled = listener.wait(distil_briefs(suite, mined.scenarios, writer)) if writer else None
    for scenario, problem in distilled.refused.items() if distilled else ():
        listener.warn(f"{scenario} keeps the brief that was built without a model: {problem}")
    try:
        return suite, mined, distilled, audit_folder(suite, config, listener, most=_MOST_AUDITED)
    except RunbackError as error:
        # The suite is written. A mistake in one of its edited files is for a person to mend.
        listener.warn(f"The suite was not audited: {error}")
        return suite, mined, distilled, None
