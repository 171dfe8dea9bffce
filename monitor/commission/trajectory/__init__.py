"""Judging and designing trajectories."""
