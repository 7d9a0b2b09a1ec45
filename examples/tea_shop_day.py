"""Plays your agent in docs/guide/1-record.md: serves the demo shop's customers, and prints their outcomes.

OPENAI_BASE_URL=http://127.0.0.1:8787/v1 python examples/tea_shop_day.py > outcomes.csv
"""

import os

from runback.demo.day import serve_customers

outcomes = serve_customers(os.environ["OPENAI_BASE_URL"], "stand-in", customers=48)
print("response_id,outcome")
for response_id, outcome in outcomes.items():
    print(f"{response_id},{outcome}")
