"""The HTTP server: the API, STAC, uploads and pages. It keeps no state of its own."""
