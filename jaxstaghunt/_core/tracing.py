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
import hashlib
import inspect
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import PyTree

Class = TypeVar("Class", bound=type)
AnyJaxpr = Jaxpr | ClosedJaxpr

SEED = jax.ShapeDtypeStruct((2,), np.uint32)
"""An example to trace in place of a key, whose type depends on JAX's settings."""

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
_VERSIONS_IN_FORCE = jax.make_user_context(frozenset())


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Version:
    """What a user's object computed when `version` traced it.

    It is a pytree node with no leaves, so trees that hold different versions never share a program.
    """

    digest: str
    nonce: str | None  # Set if the digest cannot tell all, as where the object calls back into Python.
    name: str = dataclasses.field(compare=False)
    has_changed: Callable[[], bool] = dataclasses.field(compare=False, repr=False)


def versions_in(tree: PyTree) -> list[Version]:
    def is_version(node: object) -> bool:
        return isinstance(node, Version)

    return list(filter(is_version, jax.tree.leaves(tree, is_leaf=is_version)))


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """Broadcast and mix dtypes as NumPy does, even where the user has told JAX not to. Also a decorator."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def _fresh_context() -> contextlib.AbstractContextManager:
    """Trace every function in this block again, whatever traces JAX has kept of it."""
    return _VERSIONS_IN_FORCE(_VERSIONS_IN_FORCE.value | {object()})


def jit(function: Callable, **options: Any) -> Any:
    """Compile with the usual promotion, and trace again when a `Version` in the arguments has changed.

    Use it for any function that users' calls reach. Once that is traced, it costs no more than `jax.jit`.
    """

    @wraps(function)
    def in_context(*arguments: Any, **keywords: Any) -> Any:
        with usual_promotion(), _checked_context(versions_in((arguments, keywords))):
            return function(*arguments, **keywords)

    return jax.jit(in_context, **options)


def with_usual_promotion(owner: Class) -> Class:
    """Wrap the public methods of a class in `usual_promotion`, since users call them outside `jit`."""
    for name, member in list(vars(owner).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(owner, name, usual_promotion()(member))
    return owner


def _checked_context(versions: list[Version]) -> contextlib.AbstractContextManager:
    """Key traces by these versions, after checking that the user's code is still what they say."""
    for version in set(versions) - _VERSIONS_IN_FORCE.value:
        if version.has_changed():
            raise ValueError(
                f"your {version.name} no longer computes what it did when this game was made or this run was "
                "started; undo the change, or make the game or the run again"
            )
    return _VERSIONS_IN_FORCE(_VERSIONS_IN_FORCE.value | set(versions))


def is_users(own: object) -> bool:
    """Whether an object is neither the name of something that we ship, nor of one of our classes."""
    return not isinstance(own, str) and not type(own).__module__.startswith("jaxstaghunt.")


def version(name: str, function: Callable, *examples: PyTree, keeps_unused: bool = False) -> Version:
    """Take the digest of what `function` computes now, from arguments with the examples' shapes.

    Work that no result depends on counts only with `keeps_unused`.
    """
    source = function, _as_shapes(examples), keeps_unused
    digest, unreadable = _fingerprint_function(*source)
    has_changed = partial(_has_changed, digest, settings(), *source)
    return Version(digest, uuid.uuid4().hex if unreadable else None, name, has_changed)


def settings() -> tuple:
    """The values of the JAX settings that change a trace of the same code."""
    return tuple(getattr(jax.config, name) for name in SETTINGS)


def shapes_of(function: Callable, *examples: PyTree) -> PyTree:
    """The shapes of a function's results. Unlike `jax.eval_shape`, this never uses a stale trace."""
    return _trace(function, _as_shapes(examples)).results


class Constant(NamedTuple):
    """A value that a traced function reads, other than through its arguments."""

    value: Any
    dtype: DTypeLike
    is_liftable: bool  # Whole numbers and the libraries' tables are not, since the compiler folds them.


class Fingerprint(NamedTuple):
    digest: str
    unreadable: tuple  # What the digest cannot see into: Python callbacks, and an outer trace's values.


class _Trace(NamedTuple):
    jaxpr: ClosedJaxpr
    results: PyTree  # Their shapes and dtypes.

    def run(self, arguments: PyTree, lifted: list | None = None) -> PyTree:
        leaves = zip(jax.tree.leaves(arguments), self.jaxpr.in_avals, strict=True)
        inputs = [
            leaf if jax.typeof(leaf).dtype == aval.dtype else jax.lax.convert_element_type(leaf, aval.dtype)
            for leaf, aval in leaves
        ]
        results = _evaluate(self.jaxpr, inputs, lifted)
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
    def results(self) -> PyTree:
        """The shapes and dtypes of what the function returns."""
        return self.program.trace.results

    def __call__(self, *arguments: PyTree) -> PyTree:
        """Run the trace on the arguments' leaves, cast to the examples' dtypes."""
        return self.program.trace.run(arguments, self.constants)

    def __reduce__(self) -> tuple:
        """A trace cannot be pickled, so a copy traces the function again."""
        return traced, self.program.source


def traced(function: Callable, *examples: PyTree) -> Traced:
    """Trace `function` as it is now, for arguments with the examples' shapes."""
    examples, lifted = _as_shapes(examples), list[Constant]()
    trace, inputs = _trace(function, examples), _leaf_labels(examples)
    key = fingerprint(trace.jaxpr, inputs, lifted), tuple(inputs), jax.tree.structure(trace.results)
    return Traced(
        _Program(key, trace, (function, *examples)), jax.device_put(list(map(_immutable_copy, lifted)))
    )


def with_nan_marked(function: Callable, *arguments: PyTree) -> PyTree:
    """Call `function` so that a choice among NaN logits gives `NAN_CHOICE`, as in a `Traced`."""
    return _new_trace(function, arguments).run(arguments)


def _trace(function: Callable, examples: tuple) -> _Trace:
    """Trace a function, in a fresh context if JAX may have kept a stale trace of a user's `jit` or loop.

    JAX never frees what it traces in such a context, which is why other code is spared one.
    """
    with usual_promotion():
        trace = _new_trace(function, examples)
        if not _has_users_subprogram(trace.jaxpr):
            return trace
        with _fresh_context():
            return _new_trace(function, examples)


def _new_trace(function: Callable, arguments: tuple) -> _Trace:
    # The `partial` is a function that JAX has never seen, so it has no kept trace.
    return _Trace(*jax.make_jaxpr(partial(function), return_shape=True)(*arguments))


def _fingerprint_function(function: Callable, examples: tuple, keeps_unused: bool) -> Fingerprint:
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):  # A mesh changes our own trace.
        trace = _trace(function, examples)
    found = fingerprint(trace.jaxpr, _leaf_labels(examples), keeps_unused=keeps_unused)
    return found._replace(digest=short_digest(found.digest, _leaf_labels(trace.results)))


def _has_changed(digest: str, first_settings: tuple, *source: Any) -> bool:
    """Whether the code now has another digest. Under other JAX settings, that would prove nothing."""
    return settings() == first_settings and _fingerprint_function(*source).digest != digest


def _as_shapes(tree: PyTree) -> PyTree:
    def shape(leaf: Any) -> jax.ShapeDtypeStruct:
        aval = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
        return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)

    return jax.tree.map(shape, tree)


def _leaf_labels(tree: PyTree) -> list[str]:
    """Label leaves by path and not by position, so that an unread leaf changes no digest."""
    leaves = jax.tree.leaves_with_path(tree)
    return [f"{jax.tree_util.keystr(path)} {leaf.dtype}{leaf.shape}" for path, leaf in leaves]


def _immutable_copy(constant: Constant) -> ArrayLike:
    """Copy a NumPy array, which the user might later change in place."""
    value, dtype, _ = constant
    return value if isinstance(value, jax.Array) else np.array(value, dtype)


def short_digest(*parts: object) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part if isinstance(part, bytes) else repr(part).encode())
    return hashed.hexdigest()[:16]


def fingerprint(
    jaxpr: AnyJaxpr,
    inputs: Sequence[str],
    lifted: list[Constant] | None = None,
    keeps_unused: bool = False,
) -> Fingerprint:
    """Digest a jaxpr: each value's digest is made of its operation and of its operands' digests.

    So names, the order of independent work, and work that no result needs do not count. `inputs` labels the
    arguments. If `lifted` is given, the liftable constants are appended to it, and only their types count.
    """
    unreadable: list[Any] = []
    kept: list[str] = []

    def on_constant(constant: Constant) -> str:
        kind = str(constant.dtype), np.shape(constant.value)
        if lifted is not None and constant.is_liftable:
            lifted.append(constant)
            return short_digest(kind, len(lifted))
        if isinstance(constant.value, jax.core.Tracer):
            unreadable.append(object())
            return short_digest(kind, len(unreadable))
        return short_digest(kind, _as_bytes(constant))

    def read_parameter(value: Any) -> Any:
        if isinstance(value, Jaxpr | ClosedJaxpr):
            inner = fingerprint(
                value, [str(var.aval) + str(at) for at, var in enumerate(_jaxpr_parts(value)[1])]
            )
            unreadable.extend(inner.unreadable)
            return inner.digest
        if isinstance(value, tuple | list):
            return list(map(read_parameter, value))
        if isinstance(value, np.ndarray):
            return value.tolist()
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        # A function here is a callback, or a rule of differentiation, which counts where it is applied.
        return None if callable(value) and not isinstance(value, type) else without_addresses(repr(value))

    def on_equation(equation: JaxprEqn, operands: list[str]) -> list[str]:
        parameters = {name: read_parameter(value) for name, value in sorted(equation.params.items())}
        digest = short_digest(equation.primitive.name, parameters, operands)
        if "callback" in equation.params:
            unreadable.append(equation.params["callback"])
        if keeps_unused or equation.effects:
            kept.append(digest)
        return [f"{digest} {place}" for place in range(len(equation.outvars))]

    results = _walk(jaxpr, inputs, on_constant, on_equation)
    return Fingerprint(short_digest(results, kept), tuple(unreadable))


def _evaluate(jaxpr: ClosedJaxpr, inputs: Sequence, lifted: Sequence | None = None) -> list:
    """Run a jaxpr, with `lifted` in place of its liftable constants if that is given."""
    others = iter(lifted or ())

    def on_constant(constant: Constant) -> Any:
        return next(others) if lifted is not None and constant.is_liftable else constant.value

    return _walk(jaxpr, inputs, on_constant, _apply)


def _has_users_subprogram(jaxpr: AnyJaxpr) -> bool:
    """Whether a jaxpr holds a user's function that JAX traces apart: under `jit`, in a loop or a branch."""
    parameters = jax.tree.leaves([equation.params for equation in _jaxpr_parts(jaxpr)[2].eqns])
    inner = {each for each in parameters if isinstance(each, Jaxpr | ClosedJaxpr)}
    return any(not _is_library(each) or _has_users_subprogram(each) for each in inner)


def marking_nan(choices: jax.Array, logits: jax.Array, axis: int | tuple[int, ...] = -1) -> jax.Array:
    """Replace each choice that was made among NaN logits by `NAN_CHOICE`."""
    return jnp.where(jnp.isnan(logits).any(axis), NAN_CHOICE, choices)


def _apply(equation: JaxprEqn, operands: list) -> list:
    """Run one equation. Sampling ends in an `argmax`, which takes NaN for the greatest, so mark that."""
    primitive, parameters = equation.primitive, equation.primitive.get_bind_params(equation.params)
    # Before jax 0.10, the functions among the parameters come apart from the rest.
    functions, parameters = parameters if isinstance(parameters, tuple) else ((), parameters)
    with equation.ctx.manager:
        results = primitive.bind(*functions, *operands, **parameters)
    if primitive.name in ("argmax", "argmin"):
        results = marking_nan(results, operands[0], parameters["axes"])
    return results if primitive.multiple_results else [results]


def _walk(
    jaxpr: AnyJaxpr,
    inputs: Sequence,
    on_constant: Callable[[Constant], Any],
    on_equation: Callable[[JaxprEqn, list], list],
    in_users_code: bool = True,
) -> list:
    """Interpret a jaxpr, and each `jit` within it, with these handlers for constants and equations."""

    def constant(value: Any, aval: Any) -> Any:
        is_whole_number = not aval.shape and jax.dtypes.issubdtype(aval.dtype, np.integer)
        return on_constant(Constant(value, aval.dtype, in_users_code and not is_whole_number))

    def read(atom: Var | Literal) -> Any:
        return constant(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

    constants, variables, body = _jaxpr_parts(jaxpr)
    values = {var: constant(value, var.aval) for var, value in constants}
    values.update(zip(variables, inputs, strict=True))
    for equation in body.eqns:
        operands = list(map(read, equation.invars))
        if equation.primitive.name == "jit":
            inner = equation.params["jaxpr"]
            results = _walk(
                inner, operands, on_constant, on_equation, in_users_code and not _is_library(inner)
            )
        else:
            results = on_equation(equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, body.outvars))


def _is_library(jaxpr: AnyJaxpr) -> bool:
    return str(_jaxpr_parts(jaxpr)[2].debug_info.func_filename).startswith(LIBRARIES)


def _jaxpr_parts(jaxpr: Any) -> tuple[list[tuple], list, Jaxpr]:
    """Split a jaxpr into its constants with their variables, its input variables, and its body."""
    body, consts = getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())
    variables = [*body.constvars, *body.invars]
    return list(zip(variables, consts, strict=False)), variables[len(consts) :], body


def _as_bytes(constant: Constant) -> bytes:
    if jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            return np.asarray(jax.random.key_data(constant.value)).tobytes()
    return np.asarray(constant.value, constant.dtype).tobytes()


def without_addresses(text: str) -> str:
    """Drop the memory addresses from a `repr`, since they differ between processes."""
    return re.sub(r" at 0x[0-9a-f]+", "", text)
