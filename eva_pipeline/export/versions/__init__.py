"""Every published state of a dataset: listing, comparing, tagging and rebuilding them."""
