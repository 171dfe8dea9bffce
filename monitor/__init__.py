"""What is decided. Pure: no clock, I/O or threads."""
