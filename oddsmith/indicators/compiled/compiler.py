"""Compilation of indicators to array instructions, with common subexpressions computed once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith._core.parallel import parallel_map
from oddsmith.data_loaders import MarketData
from oddsmith.indicators.compiled import kernels
from oddsmith.indicators.graph import Node
from oddsmith.indicators.grid import GridBatch, get_idle_values, iter_grid_batches
from oddsmith.indicators.polars_internals import ExpressionTree, parse_expression_tree

# Receives the key and the values of each output as soon as it is computed.
OutputCallback = Callable[[str, np.ndarray], None]

# Each instruction writes to a new register. Register 0 holds the batch that the program runs on.
BATCH_REGISTER = 0
_ELEMENTWISE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Plus": np.add,
    "Minus": np.subtract,
    "Multiply": np.multiply,
    "TrueDivide": np.divide,
    "Negate": np.negative,
    "Abs": np.abs,
    "Sign": np.sign,
    "Sqrt": np.sqrt,
    "Log1p": np.log1p,
    "MaxHorizontal": np.fmax,
    "MinHorizontal": np.fmin,
    "Power": lambda values, exponent: values ** exponent.item(),
    "Log": lambda values, base: np.log(values) / np.log(base),
    "FillNull": lambda values, default: kernels.select_where(np.isnan(values), default, values),
}
# These are supported only inside when(…), where a comparison with a missing value is false.
_PREDICATES: dict[str, Callable[..., Any]] = {
    "Lt": np.less,
    "Gt": np.greater,
    "Eq": np.equal,
    "IsNotNull": lambda values: values == values,
}
_ROLLING_AGGREGATIONS = {
    "RollingSum": kernels.SUM,
    "RollingMean": kernels.MEAN,
    "RollingMax": kernels.MAX,
    "RollingMin": kernels.MIN,
}
_CUMULATIVE_AGGREGATIONS = {"CumSum": kernels.SUM, "CumMax": kernels.MAX}


class UnsupportedExpressionError(Exception):
    """The expression contains an operation that only polars can evaluate."""


class Instruction(NamedTuple):
    """A call of `function` with the values in the registers `inputs`, followed by `constants`."""

    function: Callable[..., Any]
    inputs: tuple[int, ...]
    constants: tuple[Hashable, ...]


@dataclass
class Program:
    """A list of instructions. Add nodes with `add_output`, then pass it to `run_program`.

    A value either has a row for each grid row (`on_grid`), or a row for each traded bar. Most grid
    rows can be idle, so only the inputs of windows are computed on the grid.

    Attributes:
        data: The market data that the program runs on.
        outputs: The register of each output, by the key of its node.
    """

    data: MarketData
    outputs: dict[str, int] = field(default_factory=dict)
    _instruction_registers: dict[Instruction, int] = field(default_factory=dict)
    _input_nodes: dict[str, Node] = field(default_factory=dict)
    _node_registers: dict[tuple[str, bool], int] = field(default_factory=dict)

    def add_output(self, node: Node) -> bool:
        """Compile `node` as an output if it is supported, and return whether it is."""
        # A user-defined expression may rely on polars' types, or distinguish NaN from null.
        if not node.indicator.built_in:
            return False
        try:
            self.outputs[node.key] = self._compile_node(node, on_grid=False)
        except UnsupportedExpressionError:
            return False
        return True

    def make_runner(self) -> Callable[[GridBatch, OutputCallback], None]:
        """Return a function that runs the program on one batch, skipping unused instructions."""
        instructions = {register: item for item, register in self._instruction_registers.items()}
        output_keys = _group_keys_by_register(self.outputs)
        last_use = dict.fromkeys(output_keys, 0)
        for register in reversed(instructions):
            if register in last_use:
                sources = instructions[register].inputs
                last_use |= {source: register for source in sources if not last_use.get(source)}
        used = {register: item for register, item in instructions.items() if register in last_use}

        def run_batch(batch: GridBatch, on_output: OutputCallback) -> None:
            values: dict[int, Any] = {BATCH_REGISTER: batch}
            for register, (function, inputs, constants) in used.items():
                with np.errstate(all="ignore"):
                    values[register] = function(*[values[source] for source in inputs], *constants)
                for key in output_keys.get(register, ()):
                    on_output(key, values[register])
                # Freeing each array after its last use keeps the working set in the CPU cache.
                for source in {*inputs, register}:
                    if last_use[source] <= register:
                        del values[source]

        return run_batch

    def _emit(
        self, function: Callable[..., Any], *inputs: int, constants: tuple[Hashable, ...] = ()
    ) -> int:
        """Append an instruction, unless an equal one exists, and return its register."""
        registers = self._instruction_registers
        return registers.setdefault(Instruction(function, inputs, constants), len(registers) + 1)

    def _compile_node(self, node: Node, *, on_grid: bool) -> int:
        if node.can_look_ahead or node.indicator.compute_from_data or not node.has_grid_scope:
            raise UnsupportedExpressionError
        if (node.key, on_grid) not in self._node_registers:
            self._input_nodes |= {source.key: source for source in node.inputs}
            tree = parse_expression_tree(node.expression)
            self._node_registers[node.key, on_grid] = self._compile_numeric(tree, on_grid)
        return self._node_registers[node.key, on_grid]

    def _compile_numeric(self, tree: ExpressionTree, on_grid: bool) -> int:
        operation, inputs, options = tree

        def compile_all(subtrees: list[ExpressionTree]) -> list[int]:
            return [self._compile_numeric(subtree, on_grid) for subtree in subtrees]

        if operation == "Column":
            return self._compile_column(options["name"], on_grid)
        if operation == "Literal":
            return self._emit(_make_constant, constants=(options["value"],))
        if operation in _ELEMENTWISE_FUNCTIONS:
            return self._emit(_ELEMENTWISE_FUNCTIONS[operation], *compile_all(inputs))
        if operation == "Ternary":
            predicate = self._compile_predicate(inputs[0], on_grid)
            return self._emit(kernels.select_where, predicate, *compile_all(inputs[1:]))
        if operation == "Round":
            return self._emit(np.round, *compile_all(inputs), constants=(options["decimals"],))
        if operation == "Clip":
            register, *bounds = compile_all(inputs)
            functions = [np.maximum] * options["has_min"] + [np.minimum] * options["has_max"]
            for function, bound in zip(functions, bounds, strict=True):
                register = self._emit(function, register, bound)
            return register
        if operation in ("Microseconds", "AsFloat"):  # Every column is already read as floats.
            return compile_all(inputs)[0]
        return self._compile_window(tree, on_grid)

    def _compile_predicate(self, tree: ExpressionTree, on_grid: bool) -> int:
        if tree.operation == "Column" and tree.options["name"] == "traded":
            traded = self._compile_column("traded", on_grid)
            return self._emit(np.greater, traded, self._emit(_make_constant, constants=(0,)))
        if tree.operation not in _PREDICATES:
            raise UnsupportedExpressionError
        operands = (self._compile_numeric(subtree, on_grid) for subtree in tree.inputs)
        return self._emit(_PREDICATES[tree.operation], *operands)

    def _compile_window(self, tree: ExpressionTree, on_grid: bool) -> int:
        operation, inputs, options = tree
        offsets = self._emit(getattr, BATCH_REGISTER, constants=("market_offsets",))
        bar_rows = self._emit(getattr, BATCH_REGISTER, constants=("bar_rows",))
        if operation == "RowNumber":
            register = self._emit(GridBatch.compute_row_numbers, BATCH_REGISTER)
        elif operation == "Diff":
            lagged = self._compile_window(ExpressionTree("Shift", inputs, {}), on_grid)
            return self._emit(np.subtract, self._compile_numeric(inputs[0], on_grid), lagged)
        elif operation in _ROLLING_AGGREGATIONS:
            rows = self._emit(GridBatch.get_row_indices, BATCH_REGISTER) if on_grid else bar_rows
            values = self._compile_numeric(inputs[0], on_grid=True)
            aggregation = _ROLLING_AGGREGATIONS[operation]
            constants = (aggregation, options["window_size"], options["min_samples"])
            return self._emit(kernels.aggregate_rolling, values, offsets, rows, constants=constants)
        else:
            kernel, constants = _select_kernel(tree)
            values = self._compile_numeric(inputs[0], on_grid=True)
            register = self._emit(kernel, values, offsets, constants=constants)
        return register if on_grid else self._emit(np.take, register, bar_rows)

    def _compile_column(self, name: str, on_grid: bool) -> int:
        if name in self._input_nodes:
            return self._compile_node(self._input_nodes[name], on_grid=on_grid)
        if name == "traded":
            ones = self._emit(np.ones_like, self._compile_column("close", on_grid=False))
            return self._emit(GridBatch.fill_with_zeros, BATCH_REGISTER, ones) if on_grid else ones
        dtype = (self.data.bars.schema | self.data.markets.schema)[name]
        if not (dtype.is_numeric() or dtype.is_temporal()):
            raise UnsupportedExpressionError
        bar_values = self._emit(GridBatch.read_floats, BATCH_REGISTER, constants=(name,))
        if not on_grid:
            return bar_values
        if name == "time":
            return self._emit(GridBatch.compute_times, BATCH_REGISTER)
        idle_expression = get_idle_values(self.data).get(name)
        if idle_expression is None:
            return self._emit(GridBatch.fill_forward, BATCH_REGISTER, bar_values)
        if idle_expression.meta.is_literal():
            return self._emit(GridBatch.fill_with_zeros, BATCH_REGISTER, bar_values)
        idle_values = self._compile_numeric(parse_expression_tree(idle_expression), on_grid=True)
        return self._emit(GridBatch.fill_with, BATCH_REGISTER, bar_values, idle_values)


def run_program(program: Program) -> dict[str, pl.Series]:
    """Return each output of `program` by key, aligned with the universe. NaN and ±∞ become null."""
    if not program.outputs:
        return {}
    row_count = int(program.data.bars["in_universe"].sum())
    columns = {key: np.empty(row_count) for key in program.outputs}
    run_batch = program.make_runner()

    def store_output(batch: GridBatch, key: str, values: np.ndarray) -> None:
        destination = columns[key][batch.universe_range.start : batch.universe_range.stop]
        np.take(values, batch.universe_indices, out=destination, mode="clip")

    def process_batch(batch: GridBatch) -> None:
        batch.compute_layout()
        run_batch(batch, partial(store_output, batch))

    parallel_map(process_batch, iter_grid_batches(program.data))
    results = parallel_map(lambda key: _to_nullable_series(key, columns[key]), columns)
    return {series.name: series for series in results}


def _select_kernel(tree: ExpressionTree) -> tuple[Callable[..., np.ndarray], tuple[Any, ...]]:
    """Return the kernel for the window operation `tree`, and its constant arguments."""
    operation, inputs, options = tree
    if operation == "Shift" and inputs[1].operation == "Literal":
        lag = inputs[1].options["value"]
        if lag >= 0:
            return kernels.shift, (lag,)
    if operation in _CUMULATIVE_AGGREGATIONS:
        return kernels.accumulate, (_CUMULATIVE_AGGREGATIONS[operation],)
    if operation == "EwmMean":
        return kernels.compute_ewm_mean, (options["alpha"],)
    if operation == "ForwardFill":
        return kernels.fill_forward, ()
    raise UnsupportedExpressionError


def _make_constant(value: float | None) -> np.ndarray:
    return np.array([np.nan if value is None else value], dtype=np.float64)


def _group_keys_by_register(outputs: dict[str, int]) -> dict[int, list[str]]:
    keys_by_register: dict[int, list[str]] = {}
    for key, register in outputs.items():
        keys_by_register.setdefault(register, []).append(key)
    return keys_by_register


def _to_nullable_series(name: str, values: np.ndarray) -> pl.Series:
    """Wrap `values` in a series without a copy, using an Arrow bitmap to make non-finite ones null."""
    import pyarrow as pa

    validity = pa.py_buffer(np.packbits(np.isfinite(values), bitorder="little"))
    return pl.Series(
        name, pa.Array.from_buffers(pa.float64(), len(values), [validity, pa.py_buffer(values)])
    )
