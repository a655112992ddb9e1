"""Sixteen numbers at a time, for Numba kernels.

Numba vectorises loops over long arrays, but the sampler's work comes in lists of a dozen topics. These are
LLVM's portable vector operations, so they compile for any processor, and add in the same order on each.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16
_INT, _FLOAT = ir.IntType(32), ir.FloatType()


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(name=f"Lanes({element})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT if lanes.element == types.float32 else _INT, WIDTH))


FLOATS, INTS = Lanes(types.float32), Lanes(types.int32)


def _operation(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """A Numba function from one that emits its instructions. It is given an array as a pointer to its data."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *given) or context.get_dummy_value()

        typed = result(*arguments), generate
        # Numba reads the number of arguments from the function's own signature.
        typer = [lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed, lambda _, a, b, c, d: typed]
        chosen = typer[len(arguments) - 1]
        chosen.__name__ = emit.__name__
        return intrinsic(chosen)

    return decorate


def _constant(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), values)


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, _constant([0] * WIDTH))


def _place(builder: Any, data: Any, start: Any, element: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.VectorType(element, WIDTH).as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _bits(builder: Any, tests: Any) -> Any:
    return builder.zext(builder.bitcast(tests, ir.IntType(WIDTH)), ir.IntType(64))


_FLOAT_ARRAY, _INT_ARRAY = types.float32[::1], types.int32[::1]


@_operation(FLOATS, _FLOAT_ARRAY, types.int64)
def load(builder: Any, data: Any, start: Any) -> Any:
    return builder.load(_place(builder, data, start, _FLOAT), align=4)


@_operation(INTS, _INT_ARRAY, types.int64)
def load_ints(builder: Any, data: Any, start: Any) -> Any:
    return builder.load(_place(builder, data, start, _INT), align=4)


@_operation(types.none, _FLOAT_ARRAY, types.int64, FLOATS)
def store(builder: Any, data: Any, start: Any, values: Any) -> None:
    builder.store(values, _place(builder, data, start, _FLOAT), align=4)


@_operation(FLOATS, types.float32)
def filled(builder: Any, value: Any) -> Any:
    return _spread(builder, value)


@_operation(FLOATS, _FLOAT_ARRAY, _INT_ARRAY, types.int64, types.int32)
def gather(builder: Any, data: Any, indices: Any, start: Any, mask: Any) -> Any:
    """`data[indices[start + lane] & mask]` for each lane."""
    values = ir.Constant(ir.VectorType(_FLOAT, WIDTH), ir.Undefined)
    for lane in range(WIDTH):
        index = builder.and_(builder.load(builder.gep(indices, [builder.add(start, start.type(lane))])), mask)
        value = builder.load(builder.gep(data, [builder.zext(index, ir.IntType(64))]))
        values = builder.insert_element(values, value, _INT(lane))
    return values


@_operation(INTS, INTS, types.int32)
def masked(builder: Any, values: Any, mask: Any) -> Any:
    return builder.and_(values, _spread(builder, mask))


@_operation(FLOATS, INTS, types.int32)
def shifted(builder: Any, values: Any, bits: Any) -> Any:
    """`values >> bits`, as floats."""
    return builder.sitofp(builder.lshr(values, _spread(builder, bits)), ir.VectorType(_FLOAT, WIDTH))


@_operation(FLOATS, FLOATS, FLOATS)
def add(builder: Any, first: Any, second: Any) -> Any:
    return builder.fadd(first, second)


@_operation(FLOATS, FLOATS, FLOATS)
def multiply(builder: Any, first: Any, second: Any) -> Any:
    return builder.fmul(first, second)


@_operation(FLOATS, FLOATS, INTS, types.int32)
def zero_where(builder: Any, values: Any, keys: Any, key: Any) -> Any:
    return builder.select(builder.icmp_signed("==", keys, _spread(builder, key)), values.type(None), values)


@_operation(types.int64, INTS, types.int32)
def first_equal(builder: Any, keys: Any, key: Any) -> Any:
    """The first lane that holds the key, or a number beyond the lanes."""
    tests = _bits(builder, builder.icmp_signed("==", keys, _spread(builder, key)))
    return builder.cttz(tests, ir.IntType(1)(0))


@_operation(types.float32, FLOATS)
def total(builder: Any, values: Any) -> Any:
    width = WIDTH
    while width := width // 2:
        halves = (builder.shuffle_vector(values, values, _constant([*range(n, n + width)])) for n in (0, width))
        values = builder.fadd(*halves)
    return builder.extract_element(values, _INT(0))


@_operation(types.int64, FLOATS, types.float32)
def pick(builder: Any, weights: Any, mass: Any) -> Any:
    """The first lane with any weight at which the running total passes `mass`, or a number beyond the lanes."""
    zeros, running, step = weights.type(None), weights, 1
    while step < WIDTH:
        earlier = _constant([lane - step if lane >= step else WIDTH for lane in range(WIDTH)])
        running = builder.fadd(running, builder.shuffle_vector(running, zeros, earlier))
        step *= 2
    passed = builder.fcmp_ordered(">", running, _spread(builder, mass))
    tests = builder.and_(passed, builder.fcmp_ordered(">", weights, zeros))
    return builder.cttz(_bits(builder, tests), ir.IntType(1)(0))


@_operation(types.none, _INT_ARRAY, types.int64)
def prefetch(builder: Any, data: Any, start: Any) -> None:
    address = builder.bitcast(builder.gep(data, [start]), cgutils.voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(1), _INT(3), _INT(1))


@_operation(FLOATS, FLOATS, FLOATS)
def subtract(builder: Any, first: Any, second: Any) -> Any:
    return builder.fsub(first, second)


@_operation(FLOATS, FLOATS, FLOATS)
def is_above(builder: Any, first: Any, second: Any) -> Any:
    """1 where the first is the greater, and otherwise 0."""
    return builder.select(builder.fcmp_ordered(">", first, second), first.type([1.0] * WIDTH), first.type(None))


@_operation(FLOATS, FLOATS, FLOATS)
def is_equal(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", first, second), first.type([1.0] * WIDTH), first.type(None))
