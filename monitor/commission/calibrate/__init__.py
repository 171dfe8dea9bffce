"""From recordings of ordinary work to a calibration."""
