"""A gallery's record of the photos that were read into it. It holds digests, and no text."""
