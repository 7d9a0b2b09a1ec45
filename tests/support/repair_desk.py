"""A repair desk whose backend is nothing like its tools' results: tables, counters, clocks and an audit log.

The module is itself a Python world, and the HTTP and MCP backends of the tests are built on it.
"""

import json
import time
import uuid
from datetime import UTC, datetime

REFUSALS = (LookupError,)


def reset(trial):
    devices = [{"serial": f"D{n}", "state": "broken", "route": []} for n in range(100, 104)]
    return {"device_rows": devices, "jobs": [], "tickets": {}, "audit": [], "seeded": uuid.uuid4().hex}


def get_device(state, serial):
    state["audit"].append(f"read {serial}")
    return {"serial": serial, "status": _device(state, serial)["state"]}


def book_repair(state, serial, speed, note):
    device = _device(state, serial)
    if device["state"] != "broken":
        raise LookupError("the device is already booked")
    device.update(state="booked", touched=time.time())
    job = {
        "id": len(state["jobs"]) + 1,
        "reference": f"J{uuid.uuid4().int % 10**8:08}",
        "serial": serial,
        "speed": speed,
        "remark": f"Customer says: {note}",
        "opened": datetime.now(UTC).isoformat(timespec="seconds"),
        "courier": None,
    }
    state["jobs"].append(job)
    return {"reference": job["reference"], "serial": serial, "speed": speed}


def set_courier(state, reference, courier):
    job = next((job for job in state["jobs"] if job["reference"] == reference), None)
    if job is None:
        raise LookupError("job not found")
    job["courier"] = courier
    return {"reference": reference, "courier": courier}


def set_route(state, serial, stops):
    _device(state, serial)["route"] = stops
    return "Route saved"


def send_receipt(state, serial):
    return "Receipt sent"


def transfer_to_human(state, summary):
    state["tickets"][f"T{uuid.uuid4().int % 10**6:06}"] = {"summary": summary}
    return "Transferred"


def _device(state, serial):
    for device in state["device_rows"]:
        if device["serial"] == serial:
            return device
    raise LookupError("device not found")


TOOLS = {
    tool.__name__: tool
    for tool in (get_device, book_repair, set_courier, set_route, send_receipt, transfer_to_human)
}


def answer(state, tool, arguments):
    try:
        result = TOOLS[tool](state, **arguments)
    except LookupError as refusal:
        return f"Error: {refusal}"
    return result if isinstance(result, str) else json.dumps(result)
