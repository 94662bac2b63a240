"""Galleries: the store, the search engines, identification and clustering."""
