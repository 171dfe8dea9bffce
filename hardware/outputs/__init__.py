"""Where the permit goes."""
