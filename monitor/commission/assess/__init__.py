"""What a calibration lets a person feel."""
