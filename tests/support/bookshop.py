"""A few conversations of a tiny shop, as chat JSON Lines."""

import json

PROMPT = "You help the customers of a bookshop. Be brief, and never guess.\nToday is {day}.\nSigned in: {who}"


def action(tool, arguments, result):
    call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(result)},
    ]


def conversation(number, *, cancels=True, outcome="success", email="reader@example.com"):
    order = {"order_id": f"B{number}", "customer_id": f"u{number}", "status": "pending"}
    key = {"order_id": order["order_id"]}
    request = f"{'Cancel' if cancels else 'Where is'} order B{number}? I am {email}"
    messages = [
        {"role": "system", "content": PROMPT.format(day=f"2026-03-{number:02}", who=f"u{number}")},
        {"role": "user", "content": request},
        *action("get_order", key, order),
        *(action("cancel_order", key, order | {"status": "cancelled"}) if cancels else ()),
        {"role": "assistant", "content": "It is cancelled." if cancels else "It is pending."},
    ]
    return {"id": f"talk-{number}", "outcome": outcome, "model": "m", "messages": messages}


def write(path, conversations):
    path.write_text("".join(json.dumps(line) + "\n" for line in conversations))
    return path
