"""What the step `fetch` needs for files that are not already in the raw store.

`in_place.py` finds a file that stays in its repository. `sources.py` queues the paths and URLs that
a flow run is given.
"""
