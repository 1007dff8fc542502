"""Whether inspection chooses takes that train a better policy. It needs Meta-World: `make bench-policy`."""
