"""The router's SQL.

`unrouted.py` reads new products, `action_queues.py` holds the jobs of actions, and `deliveries.py`
their outcomes. The other modules queue archive members and joined products.
"""
