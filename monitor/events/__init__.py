"""The ledger of events, and their sentences."""
