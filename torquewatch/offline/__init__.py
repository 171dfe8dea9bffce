"""Work on logs."""
