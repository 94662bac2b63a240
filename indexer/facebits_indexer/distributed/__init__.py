"""The same work on a Ray cluster. Import Ray only from `library`, which configures it first."""
