"""What to pull from other servers: presets, paths, and the indexes beside GRIB files."""
