"""Body regions, from ISO/TS 15066:2016, Annex A, by way of secondary sources. A guide only."""

import math

from torquewatch.config.checks import suggest
from torquewatch.config.settings import BodyRegion, Settings
from torquewatch.errors import InputError

# Clamping force [N], transient factor, stiffness [N/mm] and mass [kg].
TABLE_2016 = {
    "skull": (130, None, 150, 4.4),
    "face": (65, None, 75, 4.4),
    "neck": (150, 2, 50, 1.2),
    "back": (210, 2, 35, 40),
    "chest": (140, 2, 25, 40),
    "abdomen": (110, 2, 10, 40),
    "pelvis": (180, 2, 25, 40),
    "upper_arm": (150, 2, 30, 3),
    "lower_arm": (160, 2, 40, 2),
    "hand": (140, 2, 75, 0.6),
    "thigh": (220, 2, 50, 75),
    "lower_leg": (130, 2, 60, 75),
}


def body_region(name: str, settings: Settings) -> BodyRegion:
    """The settings may add regions, or replace these."""
    regions = {
        key: BodyRegion(
            clamping_n=force, transient_factor=factor, stiffness_n_m=1e3 * k, mass_kg=mass
        )
        for key, (force, factor, k, mass) in TABLE_2016.items()
    } | settings.body_regions
    if name not in regions:
        raise InputError("--body", f"there is no region {name!r}", suggest(name, regions))
    return regions[name]


def allowed_peak_n(region: BodyRegion) -> float:
    return region.clamping_n * (region.transient_factor or 1.0)


def permissible_speed_m_s(region: BodyRegion, robot_kg: float) -> float:
    """F / sqrt(mu k), for a body that can give way."""
    per_kg = 1 / robot_kg + 1 / region.mass_kg
    return allowed_peak_n(region) * math.sqrt(per_kg / region.stiffness_n_m)
