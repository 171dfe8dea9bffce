"""Small helpers. Vectors are tuples, which compiled code keeps in registers."""

from torquewatch.monitor.build.marks import compiled
from torquewatch.records import Array

Vector = tuple[float, float, float]


@compiled
def gain(rate: float, dt: float) -> float:
    """Return the step of a first-order lag. It delays by 1 / rate whatever the time step."""
    return rate * dt / (1.0 + rate * dt)


@compiled
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@compiled
def larger(a: float, b: float) -> float:
    return b if a < b else a


@compiled
def row(table: Array, index: int) -> Vector:
    return table[index, 0], table[index, 1], table[index, 2]


@compiled
def set_row(table: Array, index: int, v: Vector) -> None:
    table[index, 0], table[index, 1], table[index, 2] = v


@compiled
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@compiled
def times(k: float, a: Vector) -> Vector:
    return k * a[0], k * a[1], k * a[2]


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def combine(x: Vector, y: Vector, z: Vector, v: Vector) -> Vector:
    """Return the matrix with columns x, y and z, times v."""
    return (
        x[0] * v[0] + y[0] * v[1] + z[0] * v[2],
        x[1] * v[0] + y[1] * v[1] + z[1] * v[2],
        x[2] * v[0] + y[2] * v[1] + z[2] * v[2],
    )
