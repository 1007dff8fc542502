"""A robot for everyone: a process that speaks the same wire as a real node."""
