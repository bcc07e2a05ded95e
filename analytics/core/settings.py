"""The settings that an administrator may change. Unknown keys and invalid values are rejected.

Field names are public: they appear in settings files and in the REST API.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from analytics.core.variables import VARIABLE_CATALOGUE

_WEATHER_VARIABLES = [
    name for name, variable in VARIABLE_CATALOGUE.items() if variable.profile == "weather"
]
_WEATHER_PATTERN = f"^({'|'.join(_WEATHER_VARIABLES)})$"
ALL_YEAR_SEASON = "year"  # the season of the links that hold all year


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Bounds(_StrictModel):
    """In a series' canonical unit. Those left out are learned per season."""

    minimum: float | None = Field(default=None, description="Lowest possible value")
    maximum: float | None = Field(default=None, description="Highest possible value")
    rate: float | None = Field(default=None, gt=0, description="Fastest possible change per hour")

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.minimum is not None and self.maximum is not None and self.minimum >= self.maximum:
            raise ValueError("the minimum must lie below the maximum")
        return self


class Limits(Bounds):
    """An administrator's limits of one series."""

    seasons: dict[Annotated[int, Field(ge=1, le=12)], Bounds] = Field(
        default={}, description="By month; each overrides the whole year's"
    )

    def get_month_bounds(self, month: int) -> Bounds:
        """Return the bounds in `month` (1 to 12): its overrides on top of the whole year's."""
        overrides = self.seasons.get(month)
        return (
            self.model_copy(update=overrides.model_dump(exclude_none=True)) if overrides else self
        )


class RainSettings(_StrictModel):
    """How rain gauges are linked, and when their day begins."""

    day_starts: float = Field(
        default=0, ge=0, lt=24, description="Start of the rain day, in hours UTC"
    )
    radius_km: float = Field(
        default=50, gt=0, description="Distance within which gauges may be linked"
    )
    correlation: float = Field(
        default=0.6, ge=0, lt=1, description="Correlation that a link must exceed"
    )
    most_links: int = Field(
        default=8, ge=3, le=24, description="Maximum number of a gauge's links in one season"
    )
    grain: Literal["month", "week", "day"] = Field(
        default="month", description="Period of the totals that are correlated"
    )
    seasons: dict[str, list[int]] = Field(
        default={
            "Jan-Mar": [1, 2, 3],
            "Apr-Jun": [4, 5, 6],
            "Jul-Sep": [7, 8, 9],
            "Oct-Dec": [10, 11, 12],
        },
        description="The months of each season, by its name",
    )

    @model_validator(mode="after")
    def _validate_seasons(self) -> Self:
        months = sorted(month for season in self.seasons.values() for month in season)
        if months != list(range(1, 13)) or ALL_YEAR_SEASON in self.seasons:
            raise ValueError(
                f"each of the months 1 to 12 needs one season, not named {ALL_YEAR_SEASON!r}"
            )
        return self

    @property
    def season_by_month(self) -> list[str]:
        names = {month: name for name, months in self.seasons.items() for month in months}
        return [names[month] for month in range(1, 13)]


class TransformerConfig(_StrictModel):
    """The size and training of one variable's Transformer-encoder-BiLSTM."""

    context: int = Field(
        default=4, ge=2, le=12, description="Values read on each side of a masked one"
    )
    width: Literal[16, 32, 64] = Field(default=32, description="Features after the input layer")
    heads: Literal[1, 2, 4, 8] = Field(default=2, description="Attention heads")
    encoders: int = Field(default=1, ge=0, le=3, description="Transformer encoder layers")
    units: int = Field(default=32, ge=4, le=64, description="LSTM units in each direction")
    layers: int = Field(default=2, ge=1, le=3, description="LSTM layers")
    bidirectional: bool = Field(default=True, description="Whether the LSTM also runs backwards")
    dropout: float = Field(default=0, ge=0, le=0.5, description="Dropout rate after the encoder")
    batch: int = Field(
        default=128, ge=16, le=512, description="Masked values in one training batch"
    )
    epochs: int = Field(
        default=12, ge=1, le=200, description="Training epochs, of up to 20 batches"
    )
    rate: float = Field(default=0.005, gt=0, le=0.1, description="Adam's initial learning rate")
    step_size: int = Field(default=4, ge=1, description="Epochs after which the rate falls")
    gamma: float = Field(default=0.4, gt=0, le=1, description="Factor by which the rate falls")


class BuoySettings(_StrictModel):
    """How weather series are cleaned for training, and their neural networks."""

    cleaning: Literal["learned", "paper"] = Field(
        default="learned", description="Thresholds of the checks that clean the training set"
    )
    sigmas: float | None = Field(
        default=None, ge=1, le=10, description="A fixed band of this many standard deviations"
    )
    nets: dict[Annotated[str, Field(pattern=_WEATHER_PATTERN)], TransformerConfig] = Field(
        default={}, description="By variable; tuning fills these in"
    )


class WaveInput(_StrictModel):
    station: str
    variable: str
    shifts: list[Annotated[int, Field(ge=-48, le=48)]] = Field(
        default=[0],
        min_length=1,
        max_length=16,
        description="Steps by which the input leads the target",
    )


class WaveNet(_StrictModel):
    """The inputs of one wave series' neural network, instead of the automatic selection."""

    station: str
    variable: str
    inputs: list[WaveInput] = Field(min_length=1, max_length=12)

    @model_validator(mode="after")
    def _validate_inputs(self) -> Self:
        keys = [(wave_input.station, wave_input.variable) for wave_input in self.inputs]
        keys.append((self.station, self.variable))
        if len(set(keys)) < len(keys):
            raise ValueError("each input must be another series, named once")
        return self


class Currents(_StrictModel):
    """The rules for a radar grid's vectors."""

    top_speed: float = Field(default=3, gt=0, description="Fastest possible current, in m/s")
    most_gdop: float = Field(default=2, gt=0, description="Largest geometric dilution of precision")
    fewest_radials: int = Field(
        default=2, ge=0, description="Minimum number of radials of a vector"
    )


class Settings(_StrictModel):
    """Settings of one network."""

    band_coverage: float = Field(
        default=0.995, ge=0.8, lt=1, description="Fraction of valid values that each band covers"
    )
    relatives: int = Field(
        default=6, ge=0, le=12, description="Maximum number of predictors of an estimate"
    )
    suspect_from: float = Field(
        default=0.5, gt=0, lt=1, description="Probability of a fault from which a value gets flag 3"
    )
    excluded: list[tuple[str, str]] = Field(
        default=[],
        description="Pairs of a station and a neighbour that must not help to estimate it",
    )
    rain: RainSettings = RainSettings()
    buoys: BuoySettings = BuoySettings()
    waves: list[WaveNet] = Field(
        default=[], description="Wave series whose inputs are set manually"
    )
    currents: Currents = Currents()
