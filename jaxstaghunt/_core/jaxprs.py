"""Two walks over a traced function: one gives a digest of what it computes, and one runs it again.

Both go on into each `jit`, and let the caller put something else in place of the constants.
"""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

NAN_CHOICE = -(2**30) - 1
"""What a choice among NaN logits gives, in place of a plausible 0. No cast turns it into an action."""

LIBRARIES = tuple(f"{folder}{os.sep}" for folder in (Path(__file__).parents[1], Path(jax.__file__).parent))


class Constant(NamedTuple):
    value: Any
    dtype: Any
    is_liftable: bool  # Whole numbers and the libraries' tables are not: the compiler gains by them.


class Fingerprint(NamedTuple):
    digest: str
    unreadable: tuple  # What the digest cannot see into: Python callbacks, and an outer trace's values.


def short_digest(*parts: Any) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part if isinstance(part, bytes) else repr(part).encode())
    return hashed.hexdigest()[:16]


def fingerprint(
    jaxpr: Jaxpr | ClosedJaxpr,
    inputs: Sequence[str],
    lifted: list[Constant] | None = None,
    keeps_unused: bool = False,
) -> Fingerprint:
    """Each value's digest is made of its operation and its operands' digests, starting from the `inputs`.

    So names, the order of independent work, and work that no result needs do not count. If `lifted` is
    given, the liftable constants are appended to it, and only their types count.
    """
    unreadable: list[Any] = []
    kept: list[str] = []

    def of_constant(constant: Constant) -> str:
        kind = str(constant.dtype), np.shape(constant.value)
        if lifted is not None and constant.is_liftable:
            lifted.append(constant)
            return short_digest(kind, len(lifted))
        if isinstance(constant.value, jax.core.Tracer):
            unreadable.append(object())
            return short_digest(kind, len(unreadable))
        return short_digest(kind, _as_bytes(constant))

    def of_parameter(value: Any) -> Any:
        if isinstance(value, Jaxpr | ClosedJaxpr):
            inner = fingerprint(value, [str(var.aval) + str(at) for at, var in enumerate(_parts(value)[1])])
            unreadable.extend(inner.unreadable)
            return inner.digest
        if isinstance(value, tuple | list):
            return list(map(of_parameter, value))
        if isinstance(value, np.ndarray):
            return value.tolist()
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        # A function here is a callback, or a rule of differentiation, which counts where it is applied.
        return None if callable(value) and not isinstance(value, type) else without_addresses(repr(value))

    def of_equation(equation: JaxprEqn, operands: list[str]) -> list[str]:
        parameters = {name: of_parameter(value) for name, value in sorted(equation.params.items())}
        digest = short_digest(equation.primitive.name, parameters, operands)
        if "callback" in equation.params:
            unreadable.append(equation.params["callback"])
        if keeps_unused or equation.effects:
            kept.append(digest)
        return [f"{digest} {place}" for place in range(len(equation.outvars))]

    results = _walk(jaxpr, inputs, of_constant, of_equation)
    return Fingerprint(short_digest(results, kept), tuple(unreadable))


def evaluate(jaxpr: ClosedJaxpr, inputs: Sequence, lifted: Sequence | None = None) -> list:
    """Its results, with `lifted` in place of the liftable constants if it is given."""
    others = iter(lifted or ())

    def of_constant(constant: Constant) -> Any:
        return next(others) if lifted is not None and constant.is_liftable else constant.value

    return _walk(jaxpr, inputs, of_constant, _applied)


def has_users_subprogram(jaxpr: Jaxpr | ClosedJaxpr) -> bool:
    """Whether it holds a user's function that JAX traces by itself: under `jit`, in a loop or a branch."""
    parameters = jax.tree.leaves([equation.params for equation in _parts(jaxpr)[2].eqns])
    inner = {each for each in parameters if isinstance(each, Jaxpr | ClosedJaxpr)}
    return any(not _is_library(each) or has_users_subprogram(each) for each in inner)


def marking_nan(choices: jax.Array, logits: jax.Array, axis: Any = -1) -> jax.Array:
    return jnp.where(jnp.isnan(logits).any(axis), NAN_CHOICE, choices)


def _applied(equation: JaxprEqn, operands: list) -> list:
    """Sampling ends in an `argmax`, which takes NaN for the greatest number."""
    primitive, parameters = equation.primitive, equation.primitive.get_bind_params(equation.params)
    # Before jax 0.10, the functions among the parameters come apart from the rest.
    functions, parameters = parameters if isinstance(parameters, tuple) else ((), parameters)
    with equation.ctx.manager:
        results = primitive.bind(*functions, *operands, **parameters)
    if primitive.name in ("argmax", "argmin"):
        results = marking_nan(results, operands[0], parameters["axes"])
    return results if primitive.multiple_results else [results]


def _walk(
    jaxpr: Any,
    inputs: Sequence,
    of_constant: Callable[[Constant], Any],
    of_equation: Callable[[JaxprEqn, list], list],
    is_users: bool = True,
) -> list:
    def constant(value: Any, aval: Any) -> Any:
        is_whole_number = not aval.shape and jax.dtypes.issubdtype(aval.dtype, np.integer)
        return of_constant(Constant(value, aval.dtype, is_users and not is_whole_number))

    def read(atom: Any) -> Any:
        return constant(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

    constants, variables, body = _parts(jaxpr)
    values = {var: constant(value, var.aval) for var, value in constants} | dict(
        zip(variables, inputs, strict=True)
    )
    for equation in body.eqns:
        operands = list(map(read, equation.invars))
        if equation.primitive.name == "jit":
            inner = equation.params["jaxpr"]
            results = _walk(inner, operands, of_constant, of_equation, is_users and not _is_library(inner))
        else:
            results = of_equation(equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, body.outvars))


def _is_library(jaxpr: Any) -> bool:
    return str(_parts(jaxpr)[2].debug_info.func_filename).startswith(LIBRARIES)


def _parts(jaxpr: Any) -> tuple[list[tuple], list, Jaxpr]:
    """Its constants with their variables, the variables of its inputs, and its body."""
    body, consts = getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())
    variables = [*body.constvars, *body.invars]
    return list(zip(variables, consts, strict=False)), variables[len(consts) :], body


def _as_bytes(constant: Constant) -> bytes:
    if jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            return np.asarray(jax.random.key_data(constant.value)).tobytes()
    return np.asarray(constant.value, constant.dtype).tobytes()


def without_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", text)
