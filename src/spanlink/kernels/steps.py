"""Steps: how a tile combines the 32-bit words of two code rows into an integer key. Nearer pairs get lower keys."""

from typing import Any

from spanlink.kernels.processors import I32, Processor, call_llvm, constant


class Step:
    """Emits vector code in which each lane is one pair. Two zero words must add nothing."""

    def __init__(self, builder: Any, processor: Processor) -> None:
        self.builder = builder
        self.processor = processor

    @staticmethod
    def flip(processor: Processor) -> int:
        """Bits to flip in each byte of a column, once, when it is packed."""
        return 0

    def start(self, row_term: Any) -> Any:
        return constant(row_term.type, 0)

    def add(self, total: Any, column: Any, row: Any) -> Any:
        raise NotImplementedError

    def across(self, total: Any) -> Any:
        """Combine lanes that hold different words of a single pair."""
        return call_llvm(self.builder, f"llvm.vector.reduce.add.v{total.type.count}i32", I32, total)

    def finish(self, total: Any, row_term: Any, column_term: Any) -> Any:
        return total

    def offset(self, column_term: Any) -> Any:
        """What is added to a finished key. A tile takes it off the limit instead, once for all its rows."""
        return constant(column_term.type, 0)


class Dot(Step):
    """Half the squared distance of two rows of signed bytes, rounded down by at most one.

    Flipping turns a column byte c into ``bias - c``, so the products sum to ``bias * sum(row) - row . column``. The
    row term is ``|row|**2 // 2 - bias * sum(row)``, and the column term ``|column|**2 // 2``.
    """

    @staticmethod
    def flip(processor: Processor) -> int:
        return 0x7F if processor.unsigned else 0xFF

    @staticmethod
    def bias(processor: Processor) -> int:
        return 127 if processor.unsigned else -1

    def start(self, row_term: Any) -> Any:
        return row_term

    def add(self, total: Any, column: Any, row: Any) -> Any:
        return self.processor.multiply_add(self.builder, total, column, row)

    def offset(self, column_term: Any) -> Any:
        return column_term


STEPS: dict[str, type[Step]] = {"dot": Dot}
