"""The process that watches a live arm."""
