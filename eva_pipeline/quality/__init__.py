"""Judging episodes: verdicts, the split rule, and the plan that follows from them."""
