"""The demo shop as an MCP server. Over stdio, each trial has a process of its own.

runback replay suite --world "mcp:python examples/worlds/shop_mcp.py" ...
"""

from datetime import datetime

from mcp.server.mcpserver import MCPServer

from runback.demo.shop import Shop

server = MCPServer("tea shop")
shop: Shop


@server.tool()
def runback_reset(time: datetime) -> dict:
    global shop
    shop = Shop(time)
    return {"isolated": True}


@server.tool()
def runback_snapshot() -> dict:
    return {"orders": shop.orders}


@server.tool()
def find_customer(email: str) -> str:
    return shop.call("find_customer", {"email": email})


@server.tool()
def get_order(order_id: str) -> str:
    return shop.call("get_order", {"order_id": order_id})


@server.tool()
def cancel_order(order_id: str, reason: str) -> str:
    return shop.call("cancel_order", {"order_id": order_id, "reason": reason})


@server.tool()
def change_address(order_id: str, address: str) -> str:
    return shop.call("change_address", {"order_id": order_id, "address": address})


@server.tool()
def refund_item(order_id: str, sku: str, to: str) -> str:
    return shop.call("refund_item", {"order_id": order_id, "sku": sku, "to": to})


if __name__ == "__main__":
    server.run()
