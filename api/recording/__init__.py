"""Recordings of a run, and the black box."""
