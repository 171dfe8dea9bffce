"""Events, the audit trail, the webhook outbox and the index of recordings, in SQLite."""
