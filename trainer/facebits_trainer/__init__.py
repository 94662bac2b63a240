"""Making embedders."""
