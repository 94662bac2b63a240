"""Clustering beside its peers: python -m benchmarks.clustering --help"""
