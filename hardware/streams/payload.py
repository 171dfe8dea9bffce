"""The payload that is set in a controller, which includes the tool."""

import math

from torquewatch.config.settings import Load, Settings
from torquewatch.errors import InputError
from torquewatch.hardware.address import Address
from torquewatch.records import Notice
from torquewatch.signals import NO_PAYLOAD, PAYLOAD_STEP_KG, Centre, Levels

# By the option of a source's URL: what it names to read these.
OWN_PAYLOAD = {"payload_kg": "payload", "centre_m": "payload_cog"}


class OwnPayload:
    """Takes the tool off it."""

    def __init__(self, tool: Load, *, is_placed: bool) -> None:
        self._tool, self.is_placed, self._levels = tool, is_placed, Levels()

    @classmethod
    def of(cls, address: Address, settings: Settings) -> "OwnPayload | None":
        """Return None unless the URL asks for it."""
        if address.options.get("payload_kg") != "payload":
            if "centre_m" in address.options:
                cause = "payload_cog is the centre of the controller's own payload"
                raise InputError(address.url, cause, "Add payload_kg=payload, or remove centre_m")
            return None
        if settings.tool is None:
            raise InputError(
                "tool",
                "it is not set, and the controller's payload includes the tool",
                "Give tool.mass_kg and tool.centre_m in a --config file, with a mass of 0 for none",
            )
        return cls(settings.tool, is_placed="centre_m" in address.options)

    def take(self, total_kg: float, centre: Centre | None) -> Notice | None:
        tool, centre = self._tool, centre if self.is_placed else None
        kg, why = total_kg - tool.mass_kg, NO_PAYLOAD
        if abs(kg) < PAYLOAD_STEP_KG:
            # The two figures for the tool differ a little, and that difference has no centre.
            return self._levels.take_payload(0.0)
        if kg < 0:
            why = (
                f"The controller's payload of {total_kg:g} kg is less than tool.mass_kg. "
                "Include the tool in it."
            )
        if centre and math.isfinite(kg):
            x, y, z = (
                (total_kg * both - tool.mass_kg * own) / kg
                for both, own in zip(centre, tool.centre_m, strict=True)
            )
            centre = x, y, z
        return self._levels.take_payload(kg, centre, why)


def allow_own_payload(address: Address) -> None:
    """For a source that carries no other signal."""
    address.allow(*OWN_PAYLOAD)
    for option, name in address.options.items():
        if name != OWN_PAYLOAD[option]:
            cause = f"its {option} is {name!r}"
            raise InputError(address.url, cause, f"Give {OWN_PAYLOAD[option]}")
