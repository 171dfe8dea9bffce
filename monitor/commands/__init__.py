"""What the monitor does with each input other than a sample."""
