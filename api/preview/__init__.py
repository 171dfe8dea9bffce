"""What a change would have done to saved events."""
