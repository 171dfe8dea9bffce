"""Compiles the kernel into a library. Building the package uses this, and does not install it."""

from pathlib import Path

import torquewatch

ROOT = Path(__file__).parents[1]
# A source archive lacks the links that put the top-level folders into the package.
torquewatch.__path__.append(str(ROOT))
