"""Datasets as people have them: the health check, and import into a sound v2.1 dataset."""
