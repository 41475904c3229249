"""The routing table: the patterns that products are matched against, and their actions.

Start with `table.py` and `actions.py`. `rules/route_files.py` reads a table from rainshed.toml
(`toml_routes.py`), LDM's pqact.conf (`pqact.py`) and EDEX's distribution files (`distribution.py`).
The actions are run by `rainshed.routing`.
"""
