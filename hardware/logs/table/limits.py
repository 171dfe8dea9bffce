"""How large and how deeply nested a file of arrays may be."""

from pathlib import Path

from torquewatch.errors import InputError

# Except for Parquet, these files are loaded whole.
MAX_LOADED_BYTES = 2 << 30
MAX_ARRAYS, MAX_NESTING = 5000, 32
# A MATLAB structure for each sample has a field for each of its values.
MAX_CELLS = 2_000_000
SAVE_LESS = "Save only the joints' arrays, or use CSV"


def check_size(size: int, path: Path) -> None:
    if size > MAX_LOADED_BYTES:
        raise InputError(path, f"it holds over {MAX_LOADED_BYTES >> 30} GB of arrays", SAVE_LESS)


def check_count(arrays: int, path: Path) -> None:
    if arrays > MAX_ARRAYS:
        raise InputError(path, f"it holds over {MAX_ARRAYS:,} arrays or columns", SAVE_LESS)


def check_nesting(depth: int, path: Path) -> None:
    if depth > MAX_NESTING:
        raise InputError(path, f"its cells or groups nest over {MAX_NESTING} deep", SAVE_LESS)
