"""Relaying products between sites: parcels, their two ends, and the links that carry them."""
