"""From a calibration and settings to the kernel's setup."""
