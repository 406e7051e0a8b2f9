"""Gymnasium's record of how an environment was made, which data sets store as JSON."""

import dataclasses

from gymnasium.envs.registration import EnvSpec

from jaxstaghunt.adapters.words import in_words


class _WithObjects(EnvSpec):
    """Gymnasium would write a dataclass, such as a rule or a player, as a dict that nothing can read back."""

    def to_json(self) -> str:
        """It raises while the keywords hold such an object."""
        return EnvSpec.to_json(dataclasses.replace(self, kwargs=in_words(self.kwargs)))


def storable(spec: EnvSpec) -> EnvSpec:
    """A spec whose JSON gives the same environment again, or whose `to_json` says why there is none."""
    try:
        return dataclasses.replace(spec, kwargs=in_words(spec.kwargs))
    except TypeError:
        fields = (field.name for field in dataclasses.fields(spec) if field.init)
        return _WithObjects(**{name: getattr(spec, name) for name in fields})
