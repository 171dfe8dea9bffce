"""The service: a process beside the watcher that does all that may be slow."""
