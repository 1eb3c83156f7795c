"""Options of a weight store that pulses adjust, such as a motor-driven potentiometer."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from .errors import suggest_name

# Values in counts suit the default format, s16/12, in which one wiper position is 256 counts.
PRESETS: dict[str, dict[str, Any]] = {
    "plain": {},
    "ideal": {"stop": None, "positions": None, "travel": None},
    "worn": {
        "positions": 128,
        "least_pulse": 2,
        "spread": 0.2,
        "asymmetry": 0.05,
        "noise": 0.1,
        "backlash": 16,
        "stuck": 0.02,
    },
    "memistor": {"positions": 4096, "taper": 1.0, "spread": 0.1},
}
MOTOR_EFFECTS = ("least_pulse", "spread", "asymmetry", "noise", "taper", "backlash", "stuck")


class Device(BaseModel):
    """The device options of the `mark1` backend. A count is one LSB of the weight format.

    Every default is an assumption: no source gives the Mark I's figures.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: str = Field("plain", description="defaults for the other options")
    stop: float | None = Field(
        8.0, gt=0, le=2**32, description="end stops at -stop and +stop; none for the format's range"
    )
    positions: int | None = Field(
        256, ge=2, le=2**32, description="number of wiper positions; none for one per count"
    )
    travel: float | None = Field(
        0.5, gt=0, le=2**32, description="maximum pulse, in weight units; none for no limit"
    )
    least_pulse: int = Field(
        0, ge=0, le=2**30, description="minimum pulse that starts a motor, in counts"
    )
    spread: float = Field(0.0, ge=0, le=1, description="each motor's speed is within 1 +- spread")
    asymmetry: float = Field(
        0.0, ge=-1, le=1, description="speed is 1 + asymmetry upward and 1 - asymmetry downward"
    )
    noise: float = Field(0.0, ge=0, le=1, description="each pulse's gain is within 1 +- noise")
    taper: float = Field(
        0.0, ge=0, le=1, description="fraction of an outward pulse that is lost at an end stop"
    )
    backlash: int = Field(0, ge=0, le=2**29, description="motion lost after a reversal, in counts")
    decay: float = Field(0.0, ge=0, le=1, description="fraction of a weight lost per training row")
    decay_every: int = Field(32, ge=1, le=4096, description="rows between applications of decay")
    stuck: float = Field(0.0, ge=0, le=1, description="fraction of the devices that never move")
    wired: str | None = Field(
        "association", description="name prefix of frozen layers that are hardwired, not devices"
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, options: Any) -> Any:
        return PRESETS.get(options.get("preset"), {}) | options

    @field_validator("preset")
    @classmethod
    def _validate_preset(cls, name: str) -> str:
        if name not in PRESETS:
            raise ValueError(f"there is no such preset; {suggest_name(name, PRESETS)}")
        return name

    @property
    def has_motor_faults(self) -> bool:
        """Whether a shaft can turn by another distance than its pulse."""
        return any(getattr(self, effect) for effect in MOTOR_EFFECTS)

    @property
    def is_random(self) -> bool:
        """Whether the seed affects the devices."""
        return bool(self.spread or self.noise or self.stuck)

    @property
    def is_fault_free(self) -> bool:
        """Whether a shaft turns by exactly its pulse, and does not drift."""
        return not self.decay and not self.has_motor_faults

    def is_hardwired(self, layer: str) -> bool:
        return bool(self.wired) and layer.startswith(self.wired or "")
