"""What a span leaves out while its conversation may yet show it to be personal.

The store cleans earlier messages when a tool reveals a name. A span cannot be taken back.
"""

import re
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from runback_proxy.messages import Message, Request
from runback_proxy.redaction import phones
from runback_proxy.redaction.detectors import digits_of, narrowed
from runback_proxy.redaction.redactor import change_conversation
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.redaction.spans import apart, clear_of
from runback_proxy.redaction.texts import Change, change_message
from runback_proxy.telemetry import names
from runback_proxy.telemetry.spans import Bundle, Span, Tracing

_CLEANED_LATE = (names.TASK, names.TAGS, names.STOP_SEQUENCES)
_NUMBER = "[number]"


def without_content(bundle: Bundle) -> Bundle:
    """For redaction with fields or patterns, under which any word may turn out to be a name."""

    def bare(span: Span) -> Span:
        kept = {name: value for name, value in span.attributes.items() if name not in _CLEANED_LATE}
        return replace(span, attributes=kept | {names.CONTENT_WITHHELD: "all"}, content=dict, detail=None)

    return replace(bundle, spans=list(map(bare, bundle.spans)))


def without_numbers(tracing: Tracing, settings: RedactionSettings) -> Tracing:
    """Masks each number of the customer's that could be a phone's, though nothing says so yet."""
    conversation = tracing.conversation
    said = (message for request in tracing.requests.values() for message in request.messages)
    numbers = _doubtful([*conversation.messages, *said], settings) if settings.phones else set()
    if not numbers:
        return tracing
    spellings = "|".join(map(re.escape, sorted(numbers, key=len, reverse=True)))
    mask: Change = partial(re.compile(rf"(?<!\d)(?:{spellings})(?!\d)").sub, _NUMBER)

    def masked(request: Request) -> Request:
        return replace(request, messages=tuple(change_message(each, mask) for each in request.messages))

    runs = {
        call: [
            replace(
                run,
                call=replace(run.call, arguments=mask(run.call.arguments)),
                result=run.result and replace(run.result, content=mask(run.result.content)),
            )
            for run in own
        ]
        for call, own in tracing.runs.items()
    }
    requests = {call: masked(request) for call, request in tracing.requests.items()}
    marks = tracing.marks | {names.CONTENT_WITHHELD: "numbers"}
    return Tracing(change_conversation(conversation, mask, str), requests, runs, marks)


def _doubtful(messages: Iterable[Message], settings: RedactionSettings) -> set[str]:
    """As they were written, and as bare digits. Those that read as phone numbers are pseudonyms by now."""
    found = set()
    for text in {message.text for message in messages if message.role == "user"}:
        plain = narrowed(text)
        replaced = apart([*phones.plain_phones(plain, ""), *phones.other_phones(plain, "", settings.regions)])
        for start, end, _ in clear_of([*phones.numbers(plain), *phones.bare_numbers(plain)], replaced):
            if phones.could_be_phone(plain[start:end], settings.regions):
                found |= {text[start:end], digits_of(plain[start:end])}
    return found
