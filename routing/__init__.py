"""The router: it matches products against the routing table, and runs the actions that fire.

Start with `router.py`, which turns each new product into jobs. `dispatcher.py` decides which jobs
run now, `actions/` runs them, and `tables/` has the SQL. `service.py` runs all this for a site, and
`standalone.py` runs a table with no site. The table itself is parsed in `rules/routing/`.

Actions whose order matters, such as appends to one file, share an action queue. Its id is stored in
the column `jobs.lane`.
"""
