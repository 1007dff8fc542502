"""Staging, verifying and publishing an accepted/rejected pair."""
