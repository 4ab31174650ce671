"""Generated signatures, so that `help()` and notebook tooltips list every option."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from pydantic import BaseModel


def build_parameters(
    settings_class: type[BaseModel], positional_field: str | None = None
) -> list[Parameter]:
    """Return a parameter for each field of `settings_class`: keyword-only, but for `positional_field`."""
    parameters = []
    for name, field in settings_class.model_fields.items():
        is_positional = name == positional_field
        kind = Parameter.POSITIONAL_OR_KEYWORD if is_positional else Parameter.KEYWORD_ONLY
        default = field.get_default(call_default_factory=True)
        parameter = Parameter(name, kind)
        parameters.append(parameter if field.is_required() else parameter.replace(default=default))
    return sorted(parameters, key=lambda parameter: parameter.kind)


def expand_options[F: Callable[..., Any]](
    settings_class: type[BaseModel], *, allow_extra: bool = False
) -> Callable[[F], F]:
    """Return a decorator that documents a function's `**options` as the fields of a class.

    Args:
        settings_class: Its fields go into the signature, and its "Attributes" into the docstring.
        allow_extra: Whether `**options` stays in the signature, for further keywords.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *named_parameters, options_parameter = signature.parameters.values()
        parameters = [*named_parameters, *build_parameters(settings_class)]
        if allow_extra:
            parameters.append(options_parameter)
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]

        class_docstring = inspect.cleandoc(settings_class.__doc__ or "")
        _, _, attributes = class_docstring.partition("Attributes:\n")
        attributes, _, _ = attributes.partition("\n\nExamples:")
        body, heading, examples = inspect.cleandoc(function.__doc__ or "").partition("Examples:")
        function.__doc__ = f"{body.rstrip()}\n\nOptions:\n{attributes}\n\n{heading}{examples}"
        return function

    return decorate
