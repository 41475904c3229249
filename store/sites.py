"""Another site's server."""

STORES = "/stores"
