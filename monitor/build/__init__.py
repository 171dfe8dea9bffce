"""Records in flat memory, and how the kernel is compiled."""
