"""Read a compiled program's text, and count what it would do."""

import math
import re
from collections import Counter
from typing import NamedTuple

# These move no data and launch nothing.
FREE = (
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "opt-barrier",
    "after-all",
    "partition-id",
)
CONTROL = ("while", "conditional", "call")
OPCODE = re.compile(r" ([a-z][a-z-]*)\(")
NAME = re.compile(r"%([\w.-]+)")


class Instruction(NamedTuple):
    shape: str
    opcode: str
    operands: list[str]
    attributes: str

    def callee(self, role: str) -> str:
        return NAME.findall(self.attributes.partition(f"{role}=")[2])[0]


Computation = dict[str, Instruction]  # The last is its result.
Program = dict[str, Computation]  # The one that starts it is called ENTRY.


def parse(text: str) -> Program:
    program: Program = {}
    computation: Computation = {}
    for line in text.splitlines():
        target, _, definition = line.partition(" = ")
        if line.startswith(("%", "ENTRY")):
            computation = program[line.split()[0].lstrip("%")] = {}
        elif line.startswith(" ") and (opcode := OPCODE.search(definition)):
            operands, _, attributes = definition[opcode.end() :].partition(")")
            instruction = Instruction(
                definition[: opcode.start()], opcode[1], NAME.findall(operands), attributes
            )
            computation[NAME.findall(target)[0]] = instruction
    return program


def census(program: Program, name: str = "ENTRY") -> Counter[str]:
    """Kernels, waits for the host and bytes written, on the path where no episode ends.

    A branch is a wait and then its lighter side. A loop of unknown length is a wait, and makes no round.
    """
    total = Counter[str]()
    for instruction in program[name].values():
        if instruction.opcode == "while":
            known = re.search(r"known_trip_count\D+(\d+)", instruction.attributes)
            one_round = census(program, instruction.callee("body"))
            total.update({key: int(known[1]) * one_round[key] for key in one_round} if known else ["waits"])
        elif instruction.opcode == "conditional":
            sides = [
                census(program, side) for side in NAME.findall(instruction.attributes) if side in program
            ]
            total += min(sides, key=lambda side: side["kernels"]) + Counter(["waits"])
        elif instruction.opcode == "call":
            total += census(program, instruction.callee("to_apply"))
        elif instruction.opcode not in FREE:
            total.update(kernels=1, bytes=_bytes_written(program, program[name], instruction))
    return total


def _bytes_written(program: Program, computation: Computation, instruction: Instruction) -> int:
    operands = [computation[name] for name in instruction.operands]
    match instruction.opcode:
        case "fusion":
            fused = program[instruction.callee("calls")]
            return _bytes_written(program, fused, next(reversed(fused.values())))
        case "tuple" | "bitcast":
            return sum(_bytes_written(program, computation, operand) for operand in operands)
        case "dynamic-update-slice" if operands[0].opcode in FREE:  # In place.
            return sum(_sizes(operands[1].shape))
        case "scatter" if operands[0].opcode in FREE:
            return sum(_sizes(operands[-1].shape))
        case "custom-call":  # Its later results are a library's scratch space.
            return _sizes(instruction.shape)[0]
    return sum(_sizes(instruction.shape))


def _sizes(shape: str) -> list[int]:
    """In bytes, of each array in a shape such as `(f32[4,3], pred[4])`."""
    return [
        (1 if dtype == "pred" else int(re.sub(r"\D", "", dtype)) // 8)
        * math.prod(map(int, re.findall(r"\d+", sides)))
        for dtype, sides in re.findall(r"(pred|[a-z]+\d+)\[(.*?)\]", shape)
    ]
