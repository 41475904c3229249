"""Comparing the stores with the catalogue, for `rainshed verify`.

Start at `verification.py`, which runs every check. `faults.py` defines what is reported.
`run_faults.py` checks GRIB runs, `file_faults.py` checks other files' stores and the raw copies,
and `orphans.py` finds what no row points to. `repair.py` writes damaged data again.
"""
