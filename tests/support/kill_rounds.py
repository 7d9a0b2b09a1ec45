"""`kill -9` under load, with a record of the calls that clients saw to their end."""

import contextlib
import http.client
import itertools
import json
import random
import threading
import time
from collections import Counter

from tests.support.playback import echo, question
from tests.support.proxy import running_proxy, wait_for
from tests.support.raw_http import Upstream, send

VICTIMS = ("everything", "worker", "recorder", "supervisor")


def kill_rounds(folder, rounds, clients=6):
    """Returns the replies that were fully received, and how often each reply is in the store."""
    received, numbers, chance = [], itertools.count(), random.Random(9)

    def client(port, stop):
        while not stop.is_set():
            number = next(numbers)
            text = f"call {number} " + "x" * 2000
            with (
                contextlib.suppress(OSError, http.client.HTTPException),
                send(port, body=question(text, stream=bool(number % 2))) as response,
            ):
                # As an SDK does, this takes a stream for finished at its final event.
                if response.status == 200 and (
                    b"data: [DONE]\n" in response if number % 2 else json.loads(response.read())
                ):
                    received.append(text)

    def more_calls(count):
        wanted = len(received) + count
        wait_for(lambda: len(received) >= wanted)

    with Upstream(echo) as upstream:
        for victim in itertools.islice(itertools.cycle(VICTIMS), rounds):
            stop = threading.Event()
            with running_proxy(upstream.url, folder, "--workers", 2) as proxy:
                wait_for(lambda: proxy.status()["recording"])
                threads = [threading.Thread(target=client, args=(proxy.port, stop)) for _ in range(clients)]
                for thread in threads:
                    thread.start()
                try:
                    more_calls(20)
                    time.sleep(chance.uniform(0, 0.4))
                    if victim == "supervisor":
                        proxy.process.kill()
                    elif victim != "everything":
                        chance.choice(proxy.children(victim)).kill()
                        more_calls(20)
                    proxy.kill()
                finally:
                    stop.set()
                    for thread in threads:
                        thread.join()
        with running_proxy(upstream.url, folder) as proxy:
            pass
    return received, Counter(call.message.text for call in proxy.calls() if call.message)
