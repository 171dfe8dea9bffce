"""Samples and permits on a CAN bus."""
