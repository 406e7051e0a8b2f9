"""Draw states as pictures, films and text."""

from jaxstaghunt.render.films import Film, film, picture
from jaxstaghunt.render.frames import frame
from jaxstaghunt.render.text import as_text

__all__ = ["Film", "as_text", "film", "frame", "picture"]
