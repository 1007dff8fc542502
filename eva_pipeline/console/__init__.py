"""The operator's web page: collect, review, deliver."""
