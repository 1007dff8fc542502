"""The `eva-pipeline` command."""
