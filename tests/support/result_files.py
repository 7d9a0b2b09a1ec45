"""Small files in each format that Runback reads, written for the tests."""

import json


def chat(text="Where is order A1?", **fields):
    call = {
        "id": "c1",
        "type": "function",
        "function": {"name": "get_order", "arguments": '{"order_id": "A1"}'},
    }
    messages = [
        {"role": "system", "content": "You help a shop's customers."},
        {"role": "user", "content": text},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": '{"status": "shipped"}'},
        {"role": "assistant", "content": "It has shipped."},
    ]
    return {"messages": messages, **fields}


def tau_trial(task, trial=0, reward=1.0, instruction=None):
    return {
        "task_id": task,
        "trial": trial,
        "reward": reward,
        "info": {"task": {"instruction": instruction or f"You want thing {task}."}},
        "traj": [*chat()["messages"], {"role": "user", "content": "Thanks! ###STOP###"}],
    }


def tau2_results(implementation="llm_agent"):
    """One simulation, in which the customer uses a tool of their own and the second reply has no price."""

    def message(second, role, **fields):
        return {"role": role, "timestamp": f"2025-08-01T10:00:{second:02}", **fields}

    usage = {"prompt_tokens": 1200, "completion_tokens": 30}
    messages = [
        message(0, "assistant", content="Hi! How can I help you today?", cost=0.0, usage=None),
        message(1, "user", content="My phone is offline."),
        message(
            3,
            "assistant",
            tool_calls=[{"id": "a", "name": "get_line", "arguments": {"line": 7}}],
            cost=0.002,
            usage=usage,
        ),
        message(4, "tool", id="a", content="Error: no such line", requestor="assistant", error=True),
        message(5, "assistant", content="Please restart it.", cost=0.0, usage=usage),
        message(6, "user", tool_calls=[{"id": "u", "name": "reboot", "arguments": {}, "requestor": "user"}]),
        message(7, "tool", id="u", content="Restarted", requestor="user"),
        message(8, "user", content="It works. ###STOP###"),
    ]
    agent = {
        "implementation": implementation,
        "llm": "house-model",
        "llm_args": {"temperature": 0.0, "api_key": "k"},
    }
    customer = {"instructions": {"known_info": "You are on line 7.", "reason_for_call": "You have no data."}}
    simulation = {
        "task_id": "t1",
        "trial": 2,
        "start_time": "2025-08-01T10:00:00",
        "reward_info": {"reward": 1.0},
    }
    return {
        "info": {"agent_info": agent, "environment_info": {"policy": "Be kind.", "tool_defs": None}},
        "tasks": [{"id": "t1", "user_scenario": customer, "ticket": "Line 7 has no data."}],
        "simulations": [simulation | {"messages": messages}],
    }


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1))
    return path


def write_lines(path, *values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path
