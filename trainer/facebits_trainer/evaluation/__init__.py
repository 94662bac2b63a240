"""Measuring embedders on labelled faces. Nothing here needs torch."""
