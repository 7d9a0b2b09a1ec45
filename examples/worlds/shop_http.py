"""The demo shop as an HTTP backend that keeps trials apart. Its snapshot has a shape of its own: tables.

uvicorn shop_http:app --app-dir examples/worlds --port 8000
runback replay suite --world http://127.0.0.1:8000 ...
"""

from datetime import datetime

from fastapi import FastAPI

from runback.demo.shop import Shop

app = FastAPI()
shops = {}


@app.post("/reset")
def reset(request: dict):
    shops[request["trial"]] = Shop(datetime.fromisoformat(request["time"]))
    return {"isolated": True}


@app.post("/call")
def call(request: dict):
    return {"result": shops[request["trial"]].call(request["tool"], request["arguments"])}


@app.post("/snapshot")
def snapshot(request: dict):
    orders = shops[request["trial"]].orders.values()
    columns = ("order_id", "status", "address", "cancel_reason")
    return {
        "order_rows": [{column: order.get(column) for column in columns} for order in orders],
        "refund_rows": [{"order_id": o["order_id"], **refund} for o in orders for refund in o["refunds"]],
    }


@app.post("/close")
def close(request: dict):
    del shops[request["trial"]]
