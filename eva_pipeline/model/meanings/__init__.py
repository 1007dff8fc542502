"""Values that mean something else once frames move. Each kind is a file, and `registry` lists them."""
