"""What users set and store: settings, calibrations and robot descriptions."""
