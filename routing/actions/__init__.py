"""The code that runs a route's actions: writing files, and running commands and filters.

Start with `runner.py`, which calls one of the other modules for each kind of action. A new kind
also needs a class in `rules/routing/actions.py` and a model in `rules/routing/toml_routes.py`.
If its order matters, `Routes.assign_queue` in `routing/routes.py` must give it a shared queue.
"""
