import io
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxstaghunt as jsh
from jaxstaghunt import render
from jaxstaghunt.observations import ENCODERS
from jaxstaghunt.render import frames
from jaxstaghunt.render.text import agent_labels
from tests.scenes import ATTACK, PUNISH, Scene, freezing, pick, stepped_play

TEAMS = [{}, {}, {"kind": "B"}]


def busy(**params):
    return Scene(">12..2... ......... 1......<. ......... ^........", traits=TEAMS, **params).play(
        ATTACK, PUNISH
    )


def test_text():
    scene = busy()
    assert render.as_text(scene.env, scene.state).splitlines() == [
        "A>S!**. . Haxxxx. ",
        "******. . xxxxxx. ",
        "St. . . xxxxxxA<. ",
        ". . . . . xxxxxx. ",
        "B^. . . . . xxxx. ",
        "#" * 18,
        "#" * 18,
        "turn 1 of 50",
        "A0: health 5, stags 0, hares 1",
        "A1: health 5, stags 0, hares 0",
        "B2: health 5, stags 0, hares 0",
    ]
    assert render.as_text(scene.env, scene.state, viewer=2).startswith("A>S!**. .         \n")


def test_fog_hides_the_lines_of_others_what_the_encoder_hides_of_them_and_a_random_length():
    scene = Scene(
        ">.v......", traits=TEAMS, hidden_identity=["kind"], random_max_turns=True, extra={"length": 7}
    )
    top, *_, turn, own = render.as_text(scene.env, scene.state, viewer=0).splitlines()
    assert (top, turn, own) == (
        "@>. ?v. .         ",
        "turn 0 of at most 50",
        "A0: health 5, stags 0, hares 0",
    )
    assert render.as_text(scene.env, scene.state, viewer=0, fog=False).splitlines()[-3:] == [
        "turn 0 of 7", own, "A1: health 5, stags 0, hares 0",
    ]  # fmt: skip


def test_a_picture_with_fog_changes_only_with_what_the_viewer_can_know():
    def seen(picture, health=(5, 5), scores=(0, 0, 0)):
        scene = Scene(picture, agents=[{"health": each} for each in health], hidden_identity=["facing"])
        return np.asarray(render.frame(scene.env, scene.state, viewer=0, fog=True, scores=scores, tile=8))

    usual = seen(">.v......")
    assert np.array_equal(usual, seen(">.<...1..", health=(5, 1), scores=(0, 9, 0)))
    for other in (
        seen(">..v....."),
        seen("^.v......"),
        seen(">.v......", (1, 5)),
        seen(">.v......", scores=(9, 0, 0)),
    ):
        assert not np.array_equal(usual, other)


def test_every_thing_has_a_tile_of_its_own_even_in_grey():
    def tile(state, row, col):
        grey = np.asarray(render.picture(scene.env, state).convert("L"), float)
        return grey[32 * row : 32 * row + 32, 32 * col : 32 * col + 32]

    scene = busy()
    wound = {"wounds": [{"row": 0, "col": 1, "damage": 1}], "sand": [{"row": 1, "col": 1}]}
    quiet = [Scene(f"{arrow}12 1..", traits=TEAMS, extra=wound).state for arrow in "^>v<"]
    tiles = [tile(state, 0, 0) for state in quiet] + [
        tile(quiet[0], *cell) for cell in [(0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (5, 5)]
    ]
    tiles += [tile(scene.state, *cell) for cell in [(1, 0), (1, 6), (4, 0)]]
    tiles.append(tile(Scene("^", traits=TEAMS, agents=[{"health": 2}]).state, 0, 0))
    for (i, one), (j, other) in itertools.combinations(enumerate(tiles), 2):
        assert np.sum(np.abs(one - other) > 30) >= 12, (i, j)


def test_a_batch_a_vmap_and_one_state_at_a_time_agree():
    env = busy().env
    states = pick(stepped_play(env, 0, 40)[0], slice(-3, None))
    frames = render.frame(env, states)
    assert (frames.shape, frames.dtype) == ((3, 7 * 32, 9 * 32, 3), jnp.uint8)
    assert np.array_equal(frames, jax.jit(jax.vmap(lambda state: render.frame(env, state)))(states))
    assert np.array_equal(frames[1], render.frame(env, pick(states, 1)))


@pytest.mark.parametrize(
    "params",
    [
        *({"observation": name} for name in ENCODERS),
        {"observation": "individual", "view": "minigrid", "view_size": 5, "see_through_walls": False},
    ],
    ids=str,
)
def test_the_field_of_view_holds_just_the_cells_whose_change_is_seen(params):
    picture = ["......... "] * 7
    picture[2] = ".>W...... "
    picture[1] = picture[3] = "..W...... "
    scene = Scene("".join(picture), **params)
    seen, before = (
        np.asarray(jax.jit(scene.env.encoder.field_of_view)(scene.env.game, scene.state)),
        scene.env.observe(scene.state),
    )
    assert seen[0].any()
    assert not seen[0].all()
    assert not seen[1:].any()
    for (row, col), content in np.ndenumerate(np.asarray(scene.state.grid)):
        if not content and (row, col) != (2, 1):
            snapshot = scene.snapshot
            snapshot["grid"][row] = snapshot["grid"][row][:col] + "1" + snapshot["grid"][row][col + 1 :]
            after = scene.env.observe(scene.env.from_dict(snapshot))
            assert seen[0, row, col] != jax.tree.all(jax.tree.map(np.array_equal, before, after)), (row, col)


def test_what_the_viewer_cannot_see_is_dimmed():
    scene = busy()
    whole, seen = (np.asarray(render.frame(scene.env, scene.state, viewer=viewer)) for viewer in (None, 0))
    assert np.array_equal(seen[:160, :160], whole[:160, :160])
    assert np.array_equal(seen[:, 160:], whole[:, 160:] // 2)


@pytest.mark.parametrize(
    ("number", "shown"),
    [
        (0, "0"),
        (-0.5, "0"),
        (-7.6, "-8"),
        (99.5, "100"),
        (1234567, "1234567"),
        (-1e9, "#" * 8),
        (np.nan, "#" * 8),
    ],
)
def test_a_caption_spells_its_number(number, shown):
    assert (
        "".join(
            map(chr, jax.jit(frames._caption_entry, static_argnums=0)("A0", jnp.float32(number)).tolist())
        )
        == f" A0: {shown:8}"
    )


def test_a_film_has_a_frame_for_each_state_and_true_colours(tmp_path):
    env = busy().env
    states = stepped_play(env, 0, 40)[0]
    film = render.film(env, states)
    film.save(tmp_path / "a.gif")
    assert film._repr_html_().startswith('<img src="data:image/gif;base64,R0lG')
    with Image.open(io.BytesIO((tmp_path / "a.gif").read_bytes())) as gif:
        gif.seek(39)
        last = render.frame(env, pick(states, 39), scores=states.last_reward.sum(axis=0))
        assert (gif.n_frames, np.abs(np.asarray(gif.convert("RGB"), int) - np.asarray(last)).mean() < 4) == (
            40,
            True,
        )


@pytest.mark.parametrize(
    ("kinds", "labels"),
    [(["wolf", "fox"], ("W0", "F1")), (["red", "rose"], ("A0", "B1")), (["\x1b[2J", "é"], ("A0", "B1"))],
)
def test_labels_tell_kinds_apart_in_plain_letters(kinds, labels):
    assert agent_labels(jsh.make(agent_config=[{"kind": kind} for kind in kinds]).game) == labels


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"viewer": 3}, "viewer must be"),
        ({"fog": True}, "fog needs a viewer"),
        ({"tile": 3}, "tile must be"),
        ({"scores": [1]}, r"scores must have shape \(3,\)"),
    ],
)
def test_bad_options_are_named(options, message):
    scene = busy()
    with pytest.raises(ValueError, match=message):
        render.frame(scene.env, scene.state, **options)


def test_a_frozen_agent_looks_frozen():
    scene, spent = (
        freezing(">.^").play(PUNISH).play(),
        freezing(">.^", agent_health=99, agents=[{}, {"health": 1}]),
    )
    lines = render.as_text(scene.env, scene.state).splitlines()
    assert (lines[0][:6], lines[-1]) == ("A>. A#", "A1: frozen for 2, stags 0, hares 0")
    frozen, free = (np.asarray(render.frame(each.env, each.state))[:24] for each in (scene, spent))
    assert np.unique(np.argwhere(frozen != free)[:, 1] // 32).tolist() == [2]
