"""Joins sources, store and ledger into something that runs."""
