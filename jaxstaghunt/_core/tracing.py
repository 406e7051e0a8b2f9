"""How programs are traced: our `jit`, and a user's code, known by what it computes.

`jax.jit` knows a function by its identity, and not by the globals or attributes that it reads. A trace shows
all of those, so each public call traces the user's objects again, for one of two ends.

A `Version` is a digest of the trace, constants included. It tells `jit` and a run's record when the code has
changed. It suits any code, even what is later called on other shapes, as a network is.

A `Traced` is the trace itself, with its constants lifted out as leaves. It suits players, since the same
player with new weights then needs no new compilation.

Run records store the digests, so the way in which they are made must not change.
"""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

Class = TypeVar("Class", bound=type)

SEED = jax.ShapeDtypeStruct((2,), np.uint32)
"""An example in place of a key, whose type depends on JAX's settings."""
SETTINGS = (
    "jax_enable_x64",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_default_matmul_precision",
    "jax_disable_jit",
)
NAN_CHOICE = -(2**30) - 1
"""What a choice among NaN logits gives, in place of a plausible 0. No cast turns it into an action."""

LIBRARIES = tuple(f"{folder}{os.sep}" for folder in (Path(__file__).parents[1], Path(jax.__file__).parent))

# Its value is part of the key of every trace that JAX keeps, those of a user's own `jit` and `scan` too.
_IN_FORCE = jax.make_user_context(frozenset())


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Version:
    """What a user's object computed when `tracing.version` read it.

    It is a node with no leaves, so trees that hold different versions never share a program.
    """

    digest: str
    nonce: str | None  # Set if the digest cannot tell all, as where the object calls back into Python.
    name: str = dataclasses.field(compare=False)
    has_changed: Callable[[], bool] = dataclasses.field(compare=False, repr=False)


def versions_in(tree: Any) -> list[Version]:
    def is_version(node: Any) -> bool:
        return isinstance(node, Version)

    return list(filter(is_version, jax.tree.leaves(tree, is_leaf=is_version)))


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """It also serves as a decorator."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def afresh() -> contextlib.AbstractContextManager:
    """Every function that is traced in this block runs again, whatever traces JAX has kept of it."""
    return _IN_FORCE(_IN_FORCE.value | {object()})


def jit(function: Callable, **options: Any) -> Any:
    """`jax.jit`, for a function that users' calls reach. It costs nothing once that is traced."""

    @functools.wraps(function)
    def traced(*arguments: Any, **keywords: Any) -> Any:
        with usual_promotion(), _in_force(versions_in((arguments, keywords))):
            return function(*arguments, **keywords)

    return jax.jit(traced, **options)


def with_usual_promotion(owner: Class) -> Class:
    """For a class whose public methods users call outside `jit`."""
    for name, member in list(vars(owner).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(owner, name, usual_promotion()(member))
    return owner


def _in_force(versions: list[Version]) -> contextlib.AbstractContextManager:
    """The trace is kept under these versions, so the code must still be what they say."""
    for version in set(versions) - _IN_FORCE.value:
        if version.has_changed():
            raise ValueError(
                f"your {version.name} no longer computes what it did when this game was made or this run was "
                "started; undo the change, or make the game or the run again"
            )
    return _IN_FORCE(_IN_FORCE.value | set(versions))


def is_users(own: Any) -> bool:
    """Whether it is neither the name of something that we ship, nor an object of one of our classes."""
    return not isinstance(own, str) and not type(own).__module__.startswith("jaxstaghunt.")


def version(name: str, function: Callable, *examples: Any, keeps_unused: bool = False) -> Version:
    """Of what `function` computes now, from arguments with the examples' shapes.

    Work that no result depends on does not count, unless it `keeps_unused`.
    """
    reading = function, _abstract(examples), keeps_unused
    digest, unreadable = _fingerprint(*reading)
    has_changed = partial(_has_changed, digest, settings(), *reading)
    return Version(digest, uuid.uuid4().hex if unreadable else None, name, has_changed)


def settings() -> tuple:
    """Those of JAX's that change a trace of the same code."""
    return tuple(getattr(jax.config, name) for name in SETTINGS)


def shapes_of(function: Callable, *examples: Any) -> Any:
    """`jax.eval_shape`, of the code as it is now."""
    return _trace(function, _abstract(examples)).results


class Constant(NamedTuple):
    value: Any
    dtype: Any
    is_liftable: bool  # Whole numbers and the libraries' tables are not: the compiler gains by them.


class Fingerprint(NamedTuple):
    digest: str
    unreadable: tuple  # What the digest cannot see into: Python callbacks, and an outer trace's values.


class _Trace(NamedTuple):
    jaxpr: ClosedJaxpr
    results: Any  # Their shapes and dtypes.

    def run(self, arguments: Any, lifted: list | None = None) -> Any:
        leaves = zip(jax.tree.leaves(arguments), self.jaxpr.in_avals, strict=True)
        inputs = [
            leaf if jax.typeof(leaf).dtype == aval.dtype else jax.lax.convert_element_type(leaf, aval.dtype)
            for leaf, aval in leaves
        ]
        results = evaluate(self.jaxpr, inputs, lifted)
        return jax.tree.unflatten(jax.tree.structure(self.results), results)


@dataclasses.dataclass(frozen=True)
class _Program:
    key: tuple
    trace: _Trace = dataclasses.field(compare=False, repr=False)
    source: tuple = dataclasses.field(compare=False, repr=False)  # The function and the examples.


class Traced(struct.PyTreeNode):
    """A function as it was when it was traced. Those that differ only in `constants` share a program."""

    program: _Program = struct.field(pytree_node=False)
    constants: list

    @property
    def results(self) -> Any:
        """The shapes and dtypes of what it returns."""
        return self.program.trace.results

    def __call__(self, *arguments: Any) -> Any:
        """It reads only the arguments' leaves, and casts them to the examples' dtypes."""
        return self.program.trace.run(arguments, self.constants)

    def __reduce__(self) -> tuple:
        """A trace cannot be pickled, so a copy traces the function again."""
        return traced, self.program.source


def traced(function: Callable, *examples: Any) -> Traced:
    """`function` as it is now, for arguments with the examples' shapes."""
    examples, lifted = _abstract(examples), list[Constant]()
    trace, inputs = _trace(function, examples), _labels(examples)
    key = fingerprint(trace.jaxpr, inputs, lifted), tuple(inputs), jax.tree.structure(trace.results)
    return Traced(_Program(key, trace, (function, *examples)), jax.device_put(list(map(_copy, lifted))))


def with_nan_marked(function: Callable, *arguments: Any) -> Any:
    """`function(*arguments)`, in which a choice among NaN logits gives `NAN_CHOICE`, as in a `Traced`."""
    return _new_trace(function, arguments).run(arguments)


def _trace(function: Callable, examples: tuple) -> _Trace:
    """JAX may have kept an old trace of a user's `jit` or loop, so those are traced again in a new context.

    It never frees what it traces in one, which is why other code is spared that.
    """
    with usual_promotion():
        trace = _new_trace(function, examples)
        if not has_users_subprogram(trace.jaxpr):
            return trace
        with afresh():
            return _new_trace(function, examples)


def _new_trace(function: Callable, arguments: tuple) -> _Trace:
    """The `partial` is a function that JAX has never seen."""
    return _Trace(*jax.make_jaxpr(partial(function), return_shape=True)(*arguments))


def _fingerprint(function: Callable, examples: tuple, keeps_unused: bool) -> Fingerprint:
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):  # A mesh changes our own trace.
        trace = _trace(function, examples)
    found = fingerprint(trace.jaxpr, _labels(examples), keeps_unused=keeps_unused)
    return found._replace(digest=short_digest(found.digest, _labels(trace.results)))


def _has_changed(digest: str, first_settings: tuple, *reading: Any) -> bool:
    """Under other settings of JAX, another digest would prove nothing."""
    return settings() == first_settings and _fingerprint(*reading).digest != digest


def _abstract(tree: Any) -> Any:
    def shape(leaf: Any) -> jax.ShapeDtypeStruct:
        aval = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
        return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)

    return jax.tree.map(shape, tree)


def _labels(tree: Any) -> list[str]:
    """By path and not by place, so that a leaf that is not read, such as a rule's, changes no digest."""
    leaves = jax.tree.leaves_with_path(tree)
    return [f"{jax.tree_util.keystr(path)} {leaf.dtype}{leaf.shape}" for path, leaf in leaves]


def _copy(constant: Constant) -> Any:
    """NumPy's arrays can be changed in place, and JAX's cannot."""
    value, dtype, _ = constant
    return value if isinstance(value, jax.Array) else np.array(value, dtype)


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
