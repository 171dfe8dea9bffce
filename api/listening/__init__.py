"""What keeps one client of a listener from shutting the others out."""
