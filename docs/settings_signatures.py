"""A Griffe extension that shows the fields of a Settings subclass as its signature."""

import inspect

from griffe import Class, Extension, Function, Parameter, ParameterKind, Parameters, dynamic_import

from oddsmith._core.settings import Settings


class SettingsSignatures(Extension):
    def on_class(self, *, cls: Class, **_: object) -> None:
        if cls.parent is None or not cls.parent.is_module or ".cli." in cls.path:
            return
        actual = dynamic_import(cls.path)
        if issubclass(actual, Settings):
            fields = map(_convert_parameter, inspect.signature(actual).parameters.values())
            self_parameter = Parameter("self", kind=ParameterKind.positional_or_keyword)
            parameters = Parameters(self_parameter, *fields)
            cls.set_member("__init__", Function("__init__", parameters=parameters))


def _convert_parameter(field: inspect.Parameter) -> Parameter:
    default = None if field.default is field.empty else repr(field.default)
    return Parameter(field.name, kind=ParameterKind[field.kind.name.lower()], default=default)
