"""Robot descriptions that ship with the package."""
