"""The least code that the sample settings can name: an agent, and the tools of a refund."""


def agent(turn):
    return "Hello."


def find_customer(state, email):
    return state["customers"][email]


def get_order(state, order_id):
    return state["orders"][order_id]


def refund_item(state, order_id, sku, to):
    state["orders"][order_id]["refunds"].append({"sku": sku, "to": to})
    return state["orders"][order_id]


def hand_to_person(state, summary):
    return {"transferred": True}
