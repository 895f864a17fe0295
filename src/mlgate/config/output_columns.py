"""`evaluation.outputs`, which maps the columns of a model's output or of a file to forecasts."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from mlgate.config.section import Fraction, Section

ColumnName = Annotated[str, Field(min_length=1, json_schema_extra={"type": ["string", "integer"]})]


class OutputColumns(Section):
    """The forecast columns, by name or by zero-based index."""

    point: ColumnName | None = Field(
        None,
        description="Default: the only column, the median, the first step, or a conventional name.",
    )
    quantiles: Annotated[dict[Fraction, ColumnName], Field(min_length=1, max_length=99)] | None = (
        None
    )
    steps: Annotated[list[ColumnName], Field(min_length=1, max_length=1000)] | None = Field(
        None, description="The row's own label, then the series' following labels."
    )

    @field_validator("quantiles", mode="before")
    @classmethod
    def _validate_levels(cls, quantiles: Any) -> Any:
        for level in quantiles if isinstance(quantiles, dict) else ():
            text = str(level)
            divisor = 100 if text.endswith("%") else 1
            try:
                fraction = float(text.removesuffix("%")) / divisor
            except ValueError:
                fraction = 0
            if not 0 < fraction < 1:
                raise ValueError(
                    f"has the level {level}. Write levels between 0 and 1: {{0.1: p10}}"
                )
        return quantiles

    @field_validator("quantiles")
    @classmethod
    def _sort_by_level(cls, quantiles: dict[float, str] | None) -> dict[float, str] | None:
        return quantiles and dict(sorted(quantiles.items()))

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        if self.quantiles and self.steps:
            raise ValueError(
                "has both quantiles and steps, which is not supported. Evaluate them separately"
            )
        if self.steps and self.point not in (None, self.steps[0]):
            raise ValueError("has a point that is not the first of its steps. Remove the point")
        columns = list(self.steps or (self.quantiles or {}).values())
        if len(set(columns)) < len(columns):
            raise ValueError("names one column twice. Give each quantile or step its own column")
        return self

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantile levels, in ascending order."""
        return tuple(self.quantiles or ())

    @property
    def point_column(self) -> str | None:
        """The column of the point forecast: `point`, or else the median, or else the first step."""
        return self.point or (self.quantiles or {}).get(0.5) or next(iter(self.steps or ()), None)


@dataclass(frozen=True)
class OutputSpec:
    """The output columns to read from a model, and whether all of them are required."""

    outputs: OutputColumns
    is_lenient: bool = False
    """Whether configured columns may be absent, as they may be from a champion's output."""
