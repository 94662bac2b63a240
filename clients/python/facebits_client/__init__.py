"""The Python client of a facebits server."""
