"""A user's code, known by what it computes.

Tracing a function shows all that it reads, whether through a global, an attribute, another module or a `jit`
of its own. Each public call traces the user's objects again, for one of two ends.

- A `version` is a digest of the trace, constants included. It tells `jit` and a run's record when the code
  has changed. It suits any code, even what is later called on other shapes, as a network is.
- A `Traced` is the trace itself, with its constants lifted out as leaves. It suits players, since the same
  player with new weights then needs no new compilation.
"""

import dataclasses
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import struct
from jax.extend.core import ClosedJaxpr

from jaxstaghunt._core import jaxprs
from jaxstaghunt._core.jaxprs import Constant, Fingerprint
from jaxstaghunt._core.modes import Version, afresh, usual_promotion

SEED = jax.ShapeDtypeStruct((2,), np.uint32)
"""An example in place of a key, whose type depends on JAX's settings."""
SETTINGS = (
    "jax_enable_x64",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_default_matmul_precision",
    "jax_disable_jit",
)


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


class _Trace(NamedTuple):
    jaxpr: ClosedJaxpr
    results: Any  # Their shapes and dtypes.

    def run(self, arguments: Any, lifted: list | None = None) -> Any:
        leaves = zip(jax.tree.leaves(arguments), self.jaxpr.in_avals, strict=True)
        inputs = [
            leaf if jax.typeof(leaf).dtype == aval.dtype else jax.lax.convert_element_type(leaf, aval.dtype)
            for leaf, aval in leaves
        ]
        results = jaxprs.evaluate(self.jaxpr, inputs, lifted)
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
    key = jaxprs.fingerprint(trace.jaxpr, inputs, lifted), tuple(inputs), jax.tree.structure(trace.results)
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
        if not jaxprs.has_users_subprogram(trace.jaxpr):
            return trace
        with afresh():
            return _new_trace(function, examples)


def _new_trace(function: Callable, arguments: tuple) -> _Trace:
    """The `partial` is a function that JAX has never seen."""
    return _Trace(*jax.make_jaxpr(partial(function), return_shape=True)(*arguments))


def _fingerprint(function: Callable, examples: tuple, keeps_unused: bool) -> Fingerprint:
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):  # A mesh changes our own trace.
        trace = _trace(function, examples)
    found = jaxprs.fingerprint(trace.jaxpr, _labels(examples), keeps_unused=keeps_unused)
    return found._replace(digest=jaxprs.short_digest(found.digest, _labels(trace.results)))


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
