"""What comes up the link from the watcher, and what goes down it."""
