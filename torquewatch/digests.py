"""SHA-256 for what a watcher imports. `hashlib` would load OpenSSL, and keep 4 MB for it."""

import sys
from importlib import import_module

try:
    _sha256 = import_module("_sha2" if sys.version_info >= (3, 12) else "_sha256").sha256
except ImportError:  # Some distributions build Python without its own hashes.
    from hashlib import sha256 as _sha256


def sha256_of(content: bytes) -> str:
    digest: str = _sha256(content).hexdigest()
    return digest
