"""Describe the public API as data, for comparison with expected/public_api.json."""

import gc
import inspect
import io
import re
import runpy
from annotationlib import Format, get_annotations
from contextlib import redirect_stdout, suppress
from pkgutil import resolve_name
from unittest.mock import patch

# Users receive instances of these classes and never call their constructors.
RETURNED_CLASSES = {
    "Explanation",
    "Forecasts",
    "Indicator",
    "MarketData",
    "Portfolio",
    "Result",
    "Scores",
    "Signals",
    "SourceTables",
    "Verdict",
}
ESTIMATOR_MEMBERS = "fit predict coefficients"
# The members that the manual, the examples or the project template of 0.2.0 use. The fields of the
# other classes are parameters of their constructors.
DOCUMENTED_MEMBERS = {
    "backtest.CallbackStrategy": "indicators on_bar on_bars on_fill on_resolution with_params",
    "backtest.Costs": "none",
    "backtest.Explanation": "bets features",
    "backtest.Fill": "market_id time outcome shares price fee",
    "backtest.ModelStrategy": "decide with_params",
    "backtest.Portfolio": "cash equity positions position entry_price has_order may_buy target "
    "target_together close cancel",
    "backtest.Positions": "to_frame",
    "backtest.Resolution": "market_id time payout position",
    "backtest.Result": "summary findings pnl fills orders bets markets exclusions forecasts trials "
    "data settlements equity baselines bet_inputs indicators correlations prices categories "
    "calibration pnl_by returns explain plot effects importance save to_vectorbt",
    "backtest.RuleStrategy": "position decide with_params",
    "backtest.Sizing": "size",
    "backtest.Strategy": "decide describe expressions with_params",
    "backtest.Verdict": "code text",
    "charts.Figure": "save",
    "data_loaders.MarketData": "bars markets resolutions exclusions events terms selection "
    "universe explain to_frame to_dataset",
    "data_loaders.Simulation": "write quant_bench_size",
    "data_loaders.Source": "read",
    "data_loaders.SourceTables": "from_frames",
    "indicators.Indicator": "alias parameters",
    "models.BestSubset": ESTIMATOR_MEMBERS,
    "models.ElasticNet": ESTIMATOR_MEMBERS,
    "models.Forecasts": "scores refits r2_os metrics r2_by",
    "models.Interactions": "fit transform",
    "models.Lasso": ESTIMATOR_MEMBERS,
    "models.Logistic": f"{ESTIMATOR_MEMBERS} predict_proba summary",
    "models.OLS": f"{ESTIMATOR_MEMBERS} summary",
    "models.PCR": ESTIMATOR_MEMBERS,
    "models.PostLasso": ESTIMATOR_MEMBERS,
    "models.PriceChange": "moves",
    "models.PurgedKFold": "split get_n_splits",
    "models.Ridge": ESTIMATOR_MEMBERS,
    "models.Scores": "r2_os r2_os_vs_mean clark_west_t clark_west_p",
    "models.Stepwise": ESTIMATOR_MEMBERS,
    "models.Target": "label holding_period subject benchmark fair_price offset possible controls "
    "is_probability caveat",
    "models.Winsoriser": "fit transform",
}


def describe_parameters(function):
    """Map each parameter to its kind, its index if positional, and the repr of any default."""
    descriptions = {}
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    for index, parameter in enumerate(signature.parameters.values()):
        description = {
            "kind": parameter.kind.name,
            "required": parameter.default is parameter.empty,
        }
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            description["index"] = index
        if not description["required"]:
            description["default"] = repr(parameter.default)
        descriptions[parameter.name] = description
    return descriptions


def describe_member(cls, name):
    """Return the parameters of a method, "attribute" for a field or property, or else None."""
    if inspect.isroutine(getattr(cls, name, None)) and callable(getattr(cls, name)):
        return describe_parameters(getattr(cls, name))
    is_field = any(name in get_annotations(base, format=Format.FORWARDREF) for base in cls.__mro__)
    return "attribute" if is_field or hasattr(cls, name) else None


def describe_name(path):
    """Describe the function or class at the import path `path`."""
    target = resolve_name(path)
    description = {}
    if path.rpartition(".")[2] not in RETURNED_CLASSES:
        description["parameters"] = describe_parameters(target)
    if inspect.isclass(target):
        names = DOCUMENTED_MEMBERS.get(path.removeprefix("oddsmith."), "").split()
        description["members"] = {name: describe_member(target, name) for name in names}
        if isinstance(getattr(target, "kind", None), str):
            description["kind"] = target.kind
    return description


def get_help(command):
    """Return the output of `oddsmith COMMAND --help`, without colour codes."""
    thresholds = gc.get_threshold()
    with (
        patch("sys.argv", ["oddsmith", *command.split(), "--help"]),
        patch.dict("os.environ", COLUMNS="300"),
        redirect_stdout(io.StringIO()) as output,
        suppress(SystemExit),
    ):
        runpy.run_module("oddsmith", run_name="__main__")
    gc.set_threshold(*thresholds)  # The command changes them for the whole process.
    return re.sub(r"\x1b\[[\d;]*m", "", output.getvalue())


def describe_command(command):
    """Return the argument count, the options and the subcommands of `command`."""
    sections = dict(re.findall(r"─ (\w+) ─+.\n((?:│.*\n)+)", get_help(command)))
    options = re.findall(r"^│ (\*?) *(--[\w-]+)(.*)", sections["Options"], re.MULTILINE)
    return {
        "argument_count": sections.get("Arguments", "").count("[required]"),
        "options": {
            name: {"required": bool(marker), "default": re.findall(r"\[default: (.*?)\]", text)}
            for marker, name, text in options
        },
        "commands": dict.fromkeys(re.findall(r"^│ (\w+)", sections.get("Commands", ""), re.M)),
    }


def describe_command_tree(command=""):
    descriptions = {command: describe_command(command)}
    for subcommand in descriptions[command]["commands"]:
        descriptions |= describe_command_tree(f"{command} {subcommand}".strip())
    return descriptions
