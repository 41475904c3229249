"""Rainshed: real-time weather data, from arriving file to xarray."""
