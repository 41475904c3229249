"""Runs and whole files as netCDF-4. Each file is written once, and never changes.

h5py and h5netcdf are imported where they are called, so that a reader of Zarr need not load them.
"""
