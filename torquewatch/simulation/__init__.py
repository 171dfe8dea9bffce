"""A simulated arm and controllers for it. None of this can drive a real one."""

from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.controllers import (
    Admittance,
    CartesianImpedance,
    ComputedTorque,
    FeedforwardPid,
    GravityCompensation,
    HybridForcePosition,
    holding,
    line,
)
from torquewatch.hardware.sim.model import ArmModel
from torquewatch.hardware.sim.plant import Drives, Obstacle, Plant, Reading

__all__ = [
    "Admittance",
    "ArmModel",
    "CartesianImpedance",
    "ComputedTorque",
    "Drives",
    "FeedforwardPid",
    "GravityCompensation",
    "HybridForcePosition",
    "Obstacle",
    "Plant",
    "Reading",
    "holding",
    "line",
    "read_urdf",
]
