"""Rainshed: real-time weather data, from arriving file to xarray.

To read data, start with `rainshed.catalog.Catalog`. This package is the source folder `core/`. It
has the errors and the small types that all the others share. Every error, warning or note that is
reported instead of raised is a `findings.Finding`. `config/` reads the settings, and `processes/`
runs work in other processes.
"""
