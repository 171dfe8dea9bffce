"""Errors that a user can mend. Each message gives the place, the cause and the remedy."""


class InputError(ValueError):
    """A robot description, log, calibration or setting cannot be used."""

    def __init__(self, place: object, cause: str, remedy: str) -> None:
        super().__init__(str(place), cause, remedy)
        self.place, self.cause, self.remedy = str(place), cause, remedy

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}. {self.remedy}."


class HardwareError(OSError):
    """A source of samples or a stop output has failed."""
