"""Grouping faces by person, and keeping the groups and what users decide about them."""
