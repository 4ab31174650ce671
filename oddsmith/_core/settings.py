"""The base class of settings and strategies: immutable, validated, and modified by copying."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    model_serializer,
)
from pydantic.alias_generators import to_snake

from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.overrides import apply_overrides, to_indexed_dict
from oddsmith._core.signatures import build_parameters

_CONFIG = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def _validate_duration(duration: str) -> str:
    parse_duration(duration)
    return duration


Duration = Annotated[str, AfterValidator(_validate_duration)]


class _SnakeCaseClassName:
    """A descriptor for the name of its class in snake case: "top_n" for `TopN`."""

    def __get__(self, instance: object, owner: type) -> str:
        return to_snake(owner.__name__)


class Settings(BaseModel):
    """An immutable group of settings. `kind` identifies the class in saved runs and in `--set`."""

    model_config = ConfigDict(frozen=True, extra="forbid", **_CONFIG)

    kind: ClassVar[str] = cast(str, _SnakeCaseClassName())
    # The one field that may be passed positionally, as in Kelly(0.25).
    positional: ClassVar[str | None] = None

    def __init__(self, /, *args: Any, **values: Any) -> None:
        cls = type(self)
        if args:
            if len(args) > 1 or cls.positional is None or cls.positional in values:
                raise OddsmithError(
                    f"{cls.__name__} takes its settings as keyword arguments.",
                    f"write name=value, with names from {', '.join(cls.model_fields)}.",
                )
            values[cls.positional] = args[0]
        if values.get("kind") == cls.kind:
            del values["kind"]
        for name in values:
            if name not in cls.model_fields:
                raise make_unknown_name_error(f"{cls.__name__} setting", name, cls.model_fields)
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise _convert_validation_error(error, cls.__name__) from None
        for name, value in values.items():
            # pydantic coerces True to 1, so fees=true would be a rate of 100%.
            if isinstance(value, bool) and type(getattr(self, name)) in (int, float):
                raise OddsmithError(f"{cls.__name__}.{name} cannot be {value}.", "pass a number.")

    @classmethod
    def __pydantic_on_complete__(cls) -> None:
        cls.__signature__ = inspect.Signature(build_parameters(cls, cls.positional))

    @model_serializer(mode="wrap")
    def _serialize_with_kind(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"kind": self.kind, **handler(self)}

    @classmethod
    def get_subclasses_by_kind(cls) -> dict[str, type[Self]]:
        """Return every concrete subclass defined so far, including user-defined ones, by `kind`."""
        subclasses: dict[str, type[Self]] = {}
        for subclass in cls.__subclasses__():
            subclasses |= subclass.get_subclasses_by_kind()
            if not inspect.isabstract(subclass):
                subclasses[subclass.kind] = subclass
        return subclasses

    @classmethod
    def from_kind(cls, value: Any) -> Any:
        """Instantiate the subclass that `value` names, as a `kind` or as a serialized dict.

        Any other `value` is returned unchanged, for pydantic to validate.
        """
        if not isinstance(value, str | dict):
            return value
        values = {"kind": value} if isinstance(value, str) else value
        subclasses = cls.get_subclasses_by_kind()
        if values.get("kind") not in subclasses:
            raise make_unknown_name_error(cls.__name__.lower(), str(values.get("kind")), subclasses)
        return subclasses[values["kind"]](**values)

    def with_params(self, changes: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Return a validated copy with some settings overridden.

        Args:
            changes: New values by key. A dotted key, such as "model.alpha", is a nested setting.
            **named: Further new values, for keys without a dot.

        Returns:
            A new instance of the same class. This one is unchanged.

        Examples:
            >>> from oddsmith import strategies
            >>> strategy = strategies.get("elastic_net")
            >>> strategy.with_params({"model": "ridge", "model.alpha": 10}).model.kind
            'ridge'
        """
        cls = type(self)
        values = {name: getattr(self, name) for name in cls.model_fields}
        overrides = {**(changes or {}), **named}
        # An item that is set as text must be parsed before a longer key can override part of it.
        item_prefixes = tuple(f"{key}." for key in overrides if "." in key)
        deferred_overrides = {
            key: overrides.pop(key) for key in list(overrides) if key.startswith(item_prefixes)
        }
        if deferred_overrides:
            return self.with_params(overrides).with_params(deferred_overrides)

        overrides_by_field: dict[str, dict[str, Any]] = {}
        for key, value in overrides.items():
            name, _, nested_key = key.partition(".")
            if name not in values:
                raise make_unknown_name_error(f"{cls.__name__} setting", name, values)
            if nested_key:
                overrides_by_field.setdefault(name, {})[nested_key] = value
            else:
                values[name] = value
        for name, field_overrides in overrides_by_field.items():
            # A field that is set to a `kind` must be instantiated before its settings can change.
            annotation = cls.model_fields[name].rebuild_annotation() | None
            try:
                instance: Any = TypeAdapter(annotation, config=_CONFIG).validate_python(
                    values[name]
                )
            except ValidationError as error:
                raise _convert_validation_error(error, f"{cls.__name__}.{name}") from None
            values[name] = apply_overrides(instance, name, field_overrides)
        return cls(**values)


def collect_nested_parameters(value: Any, prefix: str = "") -> dict[str, Any]:
    """Return the `parameters()` of the objects nested in `value`, such as indicators, by dotted key."""
    if isinstance(value, Settings | dict | tuple):
        items = to_indexed_dict(value) if isinstance(value, tuple) else dict(value)
        parameters: dict[str, Any] = {}
        for name, item in items.items():
            parameters |= collect_nested_parameters(item, f"{prefix}{name}.")
        return parameters
    if hasattr(value, "with_params"):
        return {prefix + name: parameter for name, parameter in value.parameters().items()}
    return {}


def _convert_validation_error(error: ValidationError, owner_name: str) -> OddsmithError:
    """Describe the first failure in `error`, for a field of the settings named `owner_name`."""
    detail = error.errors()[0]
    field_path = ".".join([owner_name, *map(str, detail["loc"][:1])])
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, OddsmithError):
        return cause.with_location(field_path)
    if detail["type"] == "missing":
        return OddsmithError(
            f"{field_path} is missing.", f"pass {detail['loc'][0]}=... to {owner_name}."
        )
    constraint = detail["msg"].replace("Input should", "it should").removeprefix("Value error, ")
    return OddsmithError(
        f"{field_path} cannot be {detail['input']!r}.", f"{constraint.rstrip('.')}."
    )
