"""What `assess` shows: its findings, its picture and its record."""
