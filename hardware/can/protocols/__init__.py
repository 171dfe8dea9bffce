"""Built-in CAN protocols, as data: a DBC file and the settings that read it."""
