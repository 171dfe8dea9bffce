"""The Modbus link to a PLC."""
