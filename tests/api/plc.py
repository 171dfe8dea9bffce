"""Modbus clients that behave as PLCs, panels and scanners do."""

import contextlib
import socket
import struct
import threading

from pymodbus.client import ModbusTcpClient

from tests.live.rig import until

SET_PROFILE, SET_PAYLOAD, RESET = range(100, 103)
READ = struct.pack(">HHHBBHH", 1, 0, 6, 1, 4, 0, 8)
READ_ANSWER_BYTES = 25
SCAN_S = 0.05


def plc_settings(port):
    return f"[plc]\nport = {port}\nallow_writes = true\n[profiles.press]\nnumber = 3\nscale = 2\n"


def connect(port):
    client = ModbusTcpClient("127.0.0.1", port=port, timeout=10, retries=0)
    until(client.connect, "the PLC's port")
    return client


def connect_raw(port):
    """Unlike pymodbus' client, this never connects again unasked."""
    return socket.create_connection(("127.0.0.1", port), timeout=10)


def is_answered(connection):
    connection.sendall(READ)
    return len(connection.recv(READ_ANSWER_BYTES)) == READ_ANSWER_BYTES


def write_once(port, address, values):
    with connect(port) as client:
        return not client.write_registers(address, values).isError()


@contextlib.contextmanager
def repeating(*jobs, pause_s=SCAN_S):
    """Do each job over and over in a thread of its own, and give the errors that they meet."""
    ending, errors = threading.Event(), []

    def repeat(job):
        while not ending.wait(pause_s):
            try:
                job()
            except Exception as error:
                errors.append(error)

    threads = [threading.Thread(target=repeat, args=[job], daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield errors
    finally:
        ending.set()
        for thread in threads:
            thread.join()
