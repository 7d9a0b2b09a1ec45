"""What decoding and redaction cost per call, against the standard library's parse of the same bytes.

python benchmarks/decoding.py RESULTS_FILE

Plays each conversation of a file that `runback import` reads as the growing requests of each API.
"""

import json
import sys
import time
from pathlib import Path

from runback_proxy import jsontext
from runback_proxy.messages import Reply, Request
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.wire import codec
from runback_proxy.wire.normal import normal_form
from runback_replay.formats.reader import read_conversations

CONVERSATIONS = 60
FIELDS = ("first_name", "last_name", "address")


def calls(conversations, api):
    for conversation in conversations:
        for position, message in enumerate(conversation.messages):
            if message.role == "assistant":
                request = Request(api, "m", conversation.messages[:position], conversation.tools)
                reply = codec.encode_reply(api, Reply((message,)))
                yield jsontext.dumps(codec.encode_request(request)).encode(), jsontext.dumps(reply).encode()


def microseconds(work, items):
    start = time.process_time()
    for item in items:
        work(*item)
    return (time.process_time() - start) / len(items) * 1e6


def measure(conversations, api):
    def decode(request, reply):
        return (
            *codec.decode_request(api, request).messages,
            *codec.decode_reply(api, 200, "", reply).choices,
        )

    bodies = list(calls(conversations, api))
    histories = [(decode(*pair),) for pair in bodies]
    parse = microseconds(lambda *pair: list(map(json.loads, pair)), bodies)
    costs = {
        "decode": microseconds(decode, bodies),
        "normal form": microseconds(lambda messages: list(map(normal_form, messages)), histories),
        "redact": microseconds(Redactor(RedactionSettings(fields=FIELDS), b"key").messages, histories),
    }
    size = sum(len(request) for request, _ in bodies) / len(bodies) / 1000
    figures = ", ".join(f"{name} {cost:.0f} µs ({cost / parse:.1f}×)" for name, cost in costs.items())
    print(f"{api}: {len(bodies)} calls of {size:.0f} KB: json.loads {parse:.0f} µs, {figures}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sample = read_conversations(Path(sys.argv[1]))[:CONVERSATIONS]
    for name in ("chat", "responses", "anthropic"):
        measure(sample, name)
