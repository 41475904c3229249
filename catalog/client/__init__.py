"""`Catalog`, and the code that builds the arrays and tables that it returns.

Start with `catalog.py`. `opening.py` opens files, `fields/` answers requests for GRIB fields, and
`reports.py` those for observations and warnings. `extracts/` cuts results and writes them to files.
`engine.py` is the xarray engine, which opens one file with no catalogue.
"""
