"""How an arm has changed since its calibration. It needs only NumPy, so the service uses it too."""
