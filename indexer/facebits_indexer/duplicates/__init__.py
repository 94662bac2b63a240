"""Finding photos and people that are there twice, and subjects that are two people."""
