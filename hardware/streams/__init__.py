"""Sources that send whole samples over a network, or from a file."""
