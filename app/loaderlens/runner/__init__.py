"""Runs sources in subprocesses."""
