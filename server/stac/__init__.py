"""The catalogue as a STAC API: datasets are collections, and current files are items."""
