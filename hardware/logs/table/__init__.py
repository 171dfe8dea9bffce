"""Logs that are tables of text, as programs export them and people save them."""
