"""Vector and bit instructions that numba has no spelling for, as portable LLVM.

Each memory access honours NUMBA_BOUNDSCHECK, so the tests catch a stray one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
"""Floats in one vector."""

STRIDE = 64
"""Bytes in one vector."""

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BYTES = ir.VectorType(_I8, STRIDE)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    """Eight float64 values in registers, with `+`, `-` and `*`."""


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _define_operator(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _lanes if a == b == _lanes else None)
    lower_builtin(operation, _Lanes, _Lanes)(
        lambda _, builder, __, values: getattr(builder, instruction)(*values, flags=["contract"])
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


class _Emitter:
    """The arguments of one call, and the few things done with them."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.ir, self.types, self.values = context, builder, signature.args, values

    def number(self, argument: int, kind: Any = types.int64) -> Any:
        return self.context.cast(self.ir, self.values[argument], self.types[argument], kind)

    def pointer(self, argument: int, pointee: Any, elements: int) -> Any:
        """Point at `array[index]`, given as two arguments in a row."""
        array = self.context.make_array(self.types[argument])(
            self.context, self.ir, self.values[argument]
        )
        index = self.number(argument + 1)
        if self.context.enable_boundscheck and elements:
            for edge in (index, self.ir.add(index, _I64(elements - 1))):
                inside = self.ir.icmp_unsigned("<", edge, array.nitems)
                with cgutils.if_unlikely(self.ir, self.ir.not_(inside)):
                    self.context.call_conv.return_user_exc(self.ir, IndexError, ("out of bounds",))
        return self.ir.bitcast(self.ir.gep(array.data, [index]), pointee.as_pointer())

    def load(self, argument: int, kind: Any, elements: int) -> Any:
        return self.ir.load(self.pointer(argument, kind, elements), align=1)

    def store(self, argument: int, value: Any, elements: int) -> None:
        self.ir.store(value, self.pointer(argument, value.type, elements), align=1)

    def spread(self, value: Any, vector: Any) -> Any:
        first = self.ir.insert_element(vector(ir.Undefined), value, _I32(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(_I32, vector.count)(None))

    def between(self, text: Any, low: int, high: int) -> Any:
        above_low = self.ir.sub(text, _BYTES([low] * STRIDE))
        return self.ir.icmp_unsigned("<=", above_low, _BYTES([high - low] * STRIDE))

    def larger(self, one: Any, other: Any) -> Any:
        return self.ir.select(self.ir.fcmp_ordered(">", one, other), one, other)

    def reduce(self, combine: Callable[[Any, Any], Any]) -> Any:
        lanes = self.values[0]
        for distance in (4, 2, 1):
            partners = ir.VectorType(_I32, LANES)([lane ^ distance for lane in range(LANES)])
            lanes = combine(lanes, self.ir.shuffle_vector(lanes, lanes, partners))
        return self.ir.extract_element(lanes, _I32(0))

    def compare(self, relation: str) -> Any:
        element = self.types[0].dtype
        vector = ir.VectorType(ir.IntType(element.bitwidth), STRIDE)
        value = self.spread(self.number(2, element), vector)
        matches = self.ir.icmp_unsigned(relation, self.load(0, vector, STRIDE), value)
        return self.ir.bitcast(matches, _I64)


def _instruction(result: Any) -> Callable[[Callable[[_Emitter], Any]], Any]:
    def define(emit: Callable[[_Emitter], Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            value = emit(_Emitter(context, builder, result(*signature.args[0]), unpacked))
            return context.get_dummy_value() if value is None else value

        def typer(_: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return define


@_instruction(types.uint64)
def mask_equal(call: _Emitter) -> Any:
    """(array, at, value): a bit for each of the next 64 elements that equals `value`."""
    return call.compare("==")


@_instruction(types.uint64)
def mask_above(call: _Emitter) -> Any:
    """(array, at, value): a bit for each of the next 64 elements that is above `value`."""
    return call.compare(">")


@_instruction(types.uint64)
def fold_ascii(call: _Emitter) -> Any:
    """(text, at, out, to, case_bit): copy 64 bytes, zeroing the ASCII that is in no word.

    `case_bit` is set in letters. Returns a bit for each visible character that was zeroed.
    """
    build, text = call.ir, call.load(0, _BYTES, STRIDE)
    letter = call.between(build.or_(text, _BYTES([32] * STRIDE)), ord("a"), ord("z"))
    other = build.or_(call.between(text, ord("0"), ord("9")), call.between(text, 95, 95))
    other = build.or_(other, call.between(text, 128, 255))
    cased = build.or_(text, call.spread(call.number(4, types.uint8), _BYTES))
    call.store(2, build.select(letter, cased, build.select(other, text, _BYTES(None))), STRIDE)
    visible = call.between(text, ord("!"), ord("~"))
    return build.bitcast(build.and_(visible, build.not_(build.or_(letter, other))), _I64)


@_instruction(types.none)
def copy_16_bytes(call: _Emitter) -> None:
    """(source, at, target, to): `source` holds bytes, `target` any whole number of them."""
    chunk = call.load(0, ir.VectorType(_I8, 16), 16)
    call.store(2, chunk, 128 // call.types[2].dtype.bitwidth)


@_instruction(types.none)
def add_to_8_bytes(call: _Emitter) -> None:
    """(source, at, uint32s, to, addend): widen eight bytes, and store each plus `addend`."""
    wide = ir.VectorType(_I32, 8)
    values = call.ir.zext(call.load(0, ir.VectorType(_I8, 8), 8), wide)
    call.store(2, call.ir.add(values, call.spread(call.number(4, types.uint32), wide)), 8)


@_instruction(types.int64)
def load_4_bytes(call: _Emitter) -> Any:
    """(text, at): little-endian."""
    return call.ir.zext(call.load(0, _I32, 4), _I64)


@_instruction(types.none)
def store_4_bytes(call: _Emitter) -> None:
    """(text, at, value): little-endian."""
    call.store(0, call.number(2, types.uint32), 4)


@_instruction(types.none)
def prefetch(call: _Emitter) -> None:
    """(array, at): start fetching into the cache. Any address is harmless."""
    address = call.pointer(0, _I8, 0)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(call.ir.module, kind, "llvm.prefetch.p0")
    call.ir.call(function, [address, _I32(0), _I32(3), _I32(1)])


@_instruction(types.int64)
def count_ones(call: _Emitter) -> Any:
    """(bits)"""
    return call.ir.ctpop(call.number(0, types.uint64))


@_instruction(types.int64)
def trailing_zeros(call: _Emitter) -> Any:
    """(bits): 64 if none is set."""
    return call.ir.cttz(call.number(0, types.uint64), ir.IntType(1)(0))


@_instruction(types.int64)
def leading_zeros(call: _Emitter) -> Any:
    """(bits): 64 if none is set."""
    return call.ir.ctlz(call.number(0, types.uint64), ir.IntType(1)(0))


@_instruction(_lanes)
def lanes_of(call: _Emitter) -> Any:
    """(value): in every lane."""
    return call.spread(call.number(0, types.float64), _DOUBLES)


@_instruction(_lanes)
def load_lanes(call: _Emitter) -> Any:
    """(floats, at): float32 is widened."""
    if call.types[0].dtype == types.float64:
        return call.load(0, _DOUBLES, LANES)
    return call.ir.fpext(call.load(0, ir.VectorType(ir.FloatType(), LANES), LANES), _DOUBLES)


@_instruction(types.none)
def store_lanes(call: _Emitter) -> None:
    """(float64s, at, lanes)"""
    call.store(0, call.values[2], LANES)


@_instruction(_lanes)
def larger_lanes(call: _Emitter) -> Any:
    """(lanes, others): `others` where either is NaN."""
    return call.larger(*call.values)


@_instruction(types.float64)
def largest_lane(call: _Emitter) -> Any:
    """(lanes)"""
    return call.reduce(call.larger)


@_instruction(types.float64)
def sum_lanes(call: _Emitter) -> Any:
    """(lanes)"""
    return call.reduce(call.ir.fadd)


@_instruction(types.uint64)
def lanes_above(call: _Emitter) -> Any:
    """(lanes, others): a bit for each lane that is above the other."""
    return call.ir.zext(call.ir.bitcast(call.ir.fcmp_ordered(">", *call.values), _I8), _I64)


@_instruction(_lanes)
def low_bits_to_exponent(call: _Emitter) -> Any:
    """(lanes): the floats whose sign and exponent are the low 12 bits of these."""
    bits = call.ir.bitcast(call.values[0], ir.VectorType(_I64, LANES))
    return call.ir.bitcast(call.ir.shl(bits, bits.type([52] * LANES)), _DOUBLES)
