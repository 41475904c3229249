"""Raw files and Zarr stores. Told positions; knows no Postgres."""
