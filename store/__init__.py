"""Raw files and arrays, in folders or buckets. Nothing here uses Postgres.

`raw.py` keeps files as they arrived, and `staging.py` turns a decoded file into chunks. `runs/`
stores GRIB runs as Zarr, `trees/` gives each other file a Zarr store of its own (a file store), and
`hdf5/` stores either as netCDF-4. All of them write through `roots/`. Start with `staging.py` and
`stores.py`.
"""
