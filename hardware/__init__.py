"""Where samples come from and stops go. Moves bytes and decides nothing."""
