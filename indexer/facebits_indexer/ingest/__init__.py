"""Bulk ingest: folders of photos and files of arrays, read in batches and added to a gallery."""
