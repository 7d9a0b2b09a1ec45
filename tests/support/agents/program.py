"""The bike-hire agent as a command. It has the standard library alone, as if it were in another language."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

notes, habit = Path(sys.argv[1]), sys.argv[2]
child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(120)"])
seen = {name: value for name, value in os.environ.items() if name.endswith(("_KEY", "_BASE_URL"))}
with notes.open("a") as file:
    print(json.dumps({"pids": [os.getpid(), child.pid], "environment": seen}), file=file)

for line in sys.stdin:
    turn = json.loads(line)
    print("a log line", json.dumps({"level": "info"}), sep="\n")
    if habit == "crashes" and "cancel" in turn["text"]:
        sys.exit("no such table: rentals")
    if habit == "hangs" and "cancel" in turn["text"]:
        time.sleep(120)
    tools = [{"type": "function", "function": {"name": name}} for name in ("get_rental", "cancel_rental")]
    messages = [{"role": "system", "content": turn["prompt"]}, *turn["messages"]]
    body = json.dumps({"model": turn["model"], "messages": messages, "tools": tools}).encode()
    with urllib.request.urlopen(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body) as response:
        print(json.dumps({"reply": json.load(response)["choices"][0]["message"]["content"]}))
