"""The server under load. See `python -m benchmarks.server --help`."""
