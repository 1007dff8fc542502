"""The record of what was exported."""
