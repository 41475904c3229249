"""GRIB runs as Zarr: a store per run, a group per grid and level type, a chunk per field."""
