"""Clusters and duplicates for people to look at: a contact sheet, and a folder a person."""
