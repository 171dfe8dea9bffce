"""Weighing a payload."""
