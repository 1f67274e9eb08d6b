"""The one step of a tile that differs between processors: four byte products added into each 32-bit lane."""

import ctypes
import functools
import platform
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy._core._multiarray_umath import __cpu_features__

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_AT_HWCAP2, _HWCAP2_I8MM = 26, 1 << 13  # from Linux's auxvec.h, and its hwcap.h for arm64
_I8MM = ("dotprod", "i8mm")
Product = Callable[[Any, Any, Any, Any], Any]  # from a builder, the sums so far and two vectors of bytes, to new sums


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own intrinsics."""
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def recast(builder: Any, vector: Any, element: Any) -> Any:
    """The same bits, as integer lanes of another width."""
    bits = vector.type.count * vector.type.element.width
    return builder.bitcast(vector, ir.VectorType(element, bits // element.width))


def constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


def _vnni(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    # LLVM 22 takes byte vectors here, and upgrades this older form when it parses the module.
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}"
    return call_llvm(builder, name, total.type, total, unsigned, signed)


def pair_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    """On AVX2: the sum of two byte products in each 16-bit lane."""
    operands = recast(builder, unsigned, I8), recast(builder, signed, I8)
    return call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(I16, 16), *operands)


def _avx2(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    pairs = pair_products(builder, unsigned, signed)
    return builder.add(total, call_llvm(builder, "llvm.x86.avx2.pmadd.wd", total.type, pairs, constant(pairs.type, 1)))


def allow_features(builder: Any, names: tuple[str, ...]) -> None:
    """Let the function being built use some Arm features, even on a processor that LLVM only knows as "generic"."""
    features = ",".join(filter(None, [target()[1], *(f"+{name}" for name in names)]))
    set.add(builder.function.attributes, f'"target-features"="{features}"')  # llvmlite's own add refuses this one


def _arm(instruction: str, *features: str) -> Product:
    def multiply_add(builder: Any, total: Any, first: Any, second: Any) -> Any:
        allow_features(builder, features)
        operands = recast(builder, first, I8), recast(builder, second, I8)
        return call_llvm(builder, f"llvm.aarch64.neon.{instruction}.v4i32.v16i8", total.type, total, *operands)

    return multiply_add


def _portable(builder: Any, total: Any, first: Any, second: Any) -> Any:
    # Widen the even and the odd bytes to 16 bits, then multiply and add neighbours: SSE2 and NEON both do that well.
    lanes = total.type.count
    eight = constant(ir.VectorType(I16, 2 * lanes), 8)
    wide = ir.VectorType(I32, 2 * lanes)
    halves = [recast(builder, operand, I16) for operand in (first, second)]
    for part in ([builder.shl(half, eight) for half in halves], halves):
        products = builder.mul(*(builder.sext(builder.ashr(half, eight), wide) for half in part))
        picks = [ir.Constant(total.type, list(range(start, 2 * lanes, 2))) for start in (0, 1)]
        total = builder.add(total, builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks)))
    return total


@dataclass(frozen=True)
class Processor:
    """How a family of processors multiplies bytes, and how many sums it can hold in registers."""

    name: str
    needs: frozenset[str]  # LLVM's feature names
    multiply_add: Product
    lanes: int  # 32-bit lanes in a vector
    vectors: int  # vectors of sums held for each row of a tile
    unsigned: bool  # whether the first factor's bytes are read as unsigned
    largest_code: int = 127
    instructions: int = 1  # that ``multiply_add`` takes
    # Multiplies two rows by two columns, of eight bytes each, into the lanes [row][column]: twice the products.
    matrix_add: Product | None = None


# Best first. AVX2 adds two products in 16 bits and saturates: 2 * (127 + 79) * 79 is the last such sum that fits.
PROCESSORS = {
    processor.name: processor
    for processor in (
        Processor("avx512-vnni", frozenset({"avx512vnni", "avx512bw"}), _vnni, 16, 4, unsigned=True),
        Processor("avx-vnni", frozenset({"avxvnni", "avx2"}), _vnni, 8, 2, unsigned=True),
        Processor("avx2", frozenset({"avx2"}), _avx2, 8, 2, unsigned=True, largest_code=79, instructions=3),
        Processor("arm-i8mm", frozenset(_I8MM), _arm("sdot", *_I8MM), 4, 4, False, matrix_add=_arm("smmla", *_I8MM)),
        Processor("arm-dotprod", frozenset({"dotprod"}), _arm("sdot", "dotprod"), 4, 4, unsigned=False),
        Processor("portable", frozenset(), _portable, 4, 2, unsigned=False, instructions=6),
    )
}


@functools.cache
def target() -> tuple[str, str]:
    """The processor name and features to compile for: the host's, unless its settings name others."""
    config: Any = numba.config
    features = config.CPU_FEATURES
    if features is None:
        features = ",".join(filter(None, [get_host_cpu_features(), *_arm_features()]))
    return config.CPU_NAME or binding.get_host_cpu_name(), features


def _arm_features() -> list[str]:
    """Those that LLVM leaves out of the host's list. NumPy detects dot products, but not matrix products."""
    features = ["+dotprod"] if __cpu_features__.get("ASIMDDP") else []
    is_arm_linux = sys.platform == "linux" and platform.machine() == "aarch64"
    if is_arm_linux and ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AT_HWCAP2)) & _HWCAP2_I8MM:
        features.append("+i8mm")
    return features


@functools.cache
def available() -> list[Processor]:
    """The processors whose tiles can run here, best first."""
    features = {feature[1:] for feature in target()[1].split(",") if feature.startswith("+")}
    return [processor for processor in PROCESSORS.values() if processor.needs <= features]
