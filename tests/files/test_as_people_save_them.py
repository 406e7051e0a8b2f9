"""Maps, configs and probe files give what a clean file gives, or a message with the place and the cause."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxstaghunt as jsh
from jaxstaghunt._core.documents import MAX_DEPTH, parse_data
from jaxstaghunt._core.files import MAX_BYTES, read_text
from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis.probes.scenes import BUILT_IN, read_scene
from jaxstaghunt.cli import flags
from jaxstaghunt.cli.settings import with_config
from jaxstaghunt.cli.training import train
from jaxstaghunt.game.maps import ALPHABET, read_map

ROWS = ("WWWWWW", "WP1 PW", "W a.2W", "WWWWWW")
MAP = "\n".join(ROWS) + "\n"
CONFIG = """\
# Café
map: ../cartes d'été/l'île.txt
total_steps: 3000000
learning_rate: 0.0003
area_attack: false
resource_respawn: "off"
agent_config:
  - {kind: "no", can_hunt: false}
  - {kind: é}
"""
SAVED = {
    **{
        encoding: lambda text, encoding=encoding: text.encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "indented": lambda text: ("  " + text.replace("\n", "\n  ")).encode(),
    "no-break spaces": lambda text: (
        text.replace(": ", ":\xa0").replace("  ", "\xa0\xa0").replace("1 P", "1\xa0P").encode()
    ),
}


@pytest.fixture
def configured(tmp_path):
    """What a config comes to, with a map in another folder."""
    for name in ("cartes d'été", "my study"):
        (tmp_path / name).mkdir()

    def configured(text, save=str.encode, **given):
        (tmp_path / "cartes d'été" / "l'île.txt").write_bytes(save(f"L'île\n{MAP}"))
        (path := tmp_path / "my study" / "c.yaml").write_bytes(save(text))
        with with_config(train.flags, {"config": str(path), **given}) as values:
            return values | jsh.make(**subset(values, flags.ENVIRONMENT)).params

    return configured


@pytest.mark.parametrize("how", SAVED)
def test_any_file_reads_as_the_clean_one(configured, tmp_path, how):
    clean = configured(CONFIG)
    assert (clean["map"], [agent["kind"] for agent in clean["agent_config"]]) == (list(ROWS), ["no", "é"])
    assert configured(CONFIG, SAVED[how]) == clean
    (tmp_path / "choice.yaml").write_bytes(SAVED[how](BUILT_IN["choice"].read_text()))
    assert read_scene(tmp_path / "choice.yaml") == read_scene("choice")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("3000000", new) for new in ("3e6", "3E+06", "3_000_000", "3000000.0", '"3e6"', "03000000")),
        *(("0.0003", new) for new in ("3e-4", ".0003", "'3e-4'", "0.0003\t# a remark")),
        *(("attack: false", f"attack: {new}") for new in ("no", "Off", "FALSE", '"false"')),
        *(('"off"', new) for new in ("off", "OFF", "no", "false")),
        *(("total_steps", new) for new in ("total-steps", "Total_Steps", "TOTAL STEPS")),
        ('kind: "no", can_hunt', "Kind: no, Can-Hunt"),
        ("  - {kind: é}\n", "  - {kind: é}\nspawn_points: None\n"),
        (
            '  - {kind: "no", can_hunt: false}\n  - {kind: é}',
            "  1: {kind: é}\n  '0': {kind: no, can_hunt: no}",
        ),
        ("  - {kind: é}", "  - {<<: {kind: B, can_hunt: true}, kind: é}"),
    ],
)
def test_other_spellings_mean_the_same(configured, old, new):
    assert old in CONFIG
    assert configured(CONFIG.replace(old, new)) == configured(CONFIG)


def test_json_with_tabs_and_escapes(configured):
    config = {"stag-reward": 1e-7, "agent_config": {"0": {"kind": "🦌"}, "1": {}}}
    values = configured(json.dumps(config, indent="\t"))
    assert (values["stag_reward"], values["agent_config"][0]["kind"]) == (1e-7, "🦌")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nSeed: 1", "line 2: 'seed' is given twice"),
        ('{"seed": 1,\n"seed": 2}', "line 2: 'seed' is given twice"),
        ("agent_config:\n- can-hunt: no\n  can_hunt: no", "line 3: 'can_hunt' is given twice"),
        ("seed: 1\nresource_density: 0,5", "line 2: 0,5 has a comma"),
        ("total_steps: 1,000,000", "line 1: 1,000,000 has a comma"),
        ('\nresource_density: "0,5"', "line 2: resource_density must be a number"),
        ('{"seed": 1,\n "resource_density": 0,5}', "line 2: 5 stands alone"),
        ("tasks: {hare_reward: {choice: [0,5, 1,5]}}", "line 1: a number in this list seems to have a comma"),
        ("net_hidden_sizes: [1,024]", "line 1: a number in this list"),
        ("\n\nresource_density: 1.5", "line 3: resource_density must be a number from 0 to 1, not 1.5"),
        ("max_turns: 1:30", "line 1: max_turns must be a whole number"),
        ("stag_reward: .nan", "line 1: stag_reward must be a number"),
        (
            "\nagent_config: {1: {}, 2: {}}",
            "line 2: agent_config keyed by id: each id must be a whole number from 0 to 1",
        ),
        ("agent_config:\n\t- {}", "line 2: found a tab; use spaces"),
        ("seed: 1\n---\nseed: 2", "line 2"),
        ("seed: \x07", "line 1: found the control character 0x7"),
        ("a: &a [*a]", "nests them over 32 deep"),
        ("\nmap: |\n  WWW\n  WxW\n  WWW", "line 2: map: unknown character 'x' at line 2, column 2"),
    ],
)
def test_an_ambiguous_or_impossible_config_is_named_with_its_line(configured, text, message):
    with pytest.raises((ValueError, TypeError), match=f"c.yaml.*{message}"):
        configured(text)


def test_a_flag_beats_the_file_and_answers_for_itself(configured):
    assert configured("stag_health: 0", stag_health=3)["stag_health"] == 3
    with pytest.raises(ValueError, match=r"^stag_health must be"):
        configured("stag_health: 3", stag_health=0)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("Meadow\n", "W = wall\nP = spawn point\n"),
        ("Map 1\n=====\n\n", "\n1 stag, 2 hare\n"),
        ("# Wald, Version 2\n", "Legend:\n  a  any\n  .  floor"),
    ],
)
def test_a_walled_map_may_have_a_title_and_a_legend(above, below):
    assert read_map("map", above + MAP + below) == ROWS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("WWW\n W \nWWW\n", ("WWW", " W ", "WWW")),
        ("\n  P\n   \n\n \n", ("  P", "   ")),
        ("WWW\nWPW\n   \nWPW\nWWW", ("WWW", "WPW", "   ", "WPW", "WWW")),
    ],
)
def test_a_map_without_a_whole_border_is_literal(text, rows):
    assert read_map("map", text) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Meadow\n" + MAP.replace("WWWWWW", "WWxWWW", 1), "m.txt: unknown character 'x' at line 2, column 3"),
        ("  " + MAP.replace("\n", "\n  ") + "WWWWWw", "unknown character 'w' at line 5, column 8"),
        ("Meadow\n" + MAP.replace("W a.2W", "W a2W"), "m.txt: line 4 has 5 cells, but line 2 has 6"),
        (MAP.replace("WWWWWW", "WWWWW", 1), "line 1 has 5 cells, but line 2 has 6"),
        ("Meadow\n" + MAP.replace("WWWWWW", "WW.WWW", 1), "line 2: the border has a gap"),
        ("Hills\nP.1\nP.2", "'H' at line 1, column 1; use one of .*wall border may have a title"),
        ("WWWWWWWWW\nWn  n  nW\nW  1 2  W\nWWWWWWWWW", "'n' at line 2, column 2; use one of 'WPA12a. '$"),
        (MAP.replace("W", "@"), "'@' at line 1, column 1; use one of 'WPA12a. ', where W is a wall$"),
        ("P.1\n\nP.2", "line 2 has 0 cells"),
        (MAP + "\n" + MAP, "line 6: a second map"),
        ("Meadow\n" + MAP.replace("WP", "W."), "the map .*m.txt, lines 2 to 5, has only 1 spawn_points"),
        ("\n\n", "is 0 x 0"),
        ("\x89PNG\r\n\0\0\0\0\0", "not plain text"),
    ],
)
def test_a_bad_map_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "m.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        jsh.make(map=tmp_path / "m.txt")


def test_limits_hold_at_their_edges(tmp_path):
    (path := tmp_path / "big").write_text("a" * MAX_BYTES)
    assert len(read_text(path)) == 4_000_000
    path.write_text("a" * (MAX_BYTES + 1))
    with pytest.raises(ValueError, match="larger than 4,000,000 bytes"):
        read_text(path)
    assert str(parse_data("[" * MAX_DEPTH + "]" * MAX_DEPTH, "it")).count("[") == 32
    for depth in (MAX_DEPTH + 1, 1000):
        with pytest.raises(ValueError, match="nested more than 32 deep"):
            parse_data("[" * depth + "]" * depth, "it")
    for size in ((512, 1), (1, 512)):
        assert len(read_map("map", ("." * size[1] + "\n") * size[0])) == size[0]
    for size in ((513, 1), (1, 513)):
        with pytest.raises(ValueError, match="each side must be from 1 to 512"):
            read_map("map", ("." * size[1] + "\n") * size[0])


def test_aliases_cannot_multiply_without_bound():
    lines = ["a0: &a0 [[]]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12))]
    with pytest.raises(ValueError, match="over 1,000,000 values"):
        parse_data("\n".join(lines), "it")


@st.composite
def damaged(draw, text):
    pieces = st.sampled_from(
        [
            *"\n\t\r\0 \xa0:,-[]{}#&*!|>?%@`'\"\\.0129aWPx",
            "<<",
            "!!int ",
            "*a",
            "&a ",
            "null",
            "\\U",
            "1e999",
            "9" * 5000,
            "²",
        ]
    )
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(pieces | st.just("")) + text[at + draw(st.integers(0, 6)) :]
    return text


@contextlib.contextmanager
def result_or_one_line(naming):
    try:
        yield
    except (ValueError, TypeError) as error:
        assert naming in str(error) or str(error).startswith("num_agents")  # noqa: PT017
        assert "\n" not in str(error)  # noqa: PT017


@settings(max_examples=300)
@given(damaged("Title\n" + MAP + "W wall\n"))
def test_fuzzed_maps(text):
    with result_or_one_line("map"):
        rows = read_map("map", text + "\n")
        assert len(set(map(len, rows))) == 1
        assert set("".join(rows)) <= set(ALPHABET)


@settings(max_examples=300)
@given(text=damaged(CONFIG.partition("txt\n")[2]), junk=st.binary(max_size=3) | st.just(b""))
def test_fuzzed_configs(configured, text, junk):
    with result_or_one_line(".yaml"):
        configured(text, lambda text: junk + text.encode())


@settings(max_examples=300)
@given(text=damaged(BUILT_IN["choice"].read_text().partition("\n")[2]))
def test_fuzzed_probes(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    with result_or_one_line("p.yaml"):
        read_scene(tmp_path / "p.yaml")


def test_an_empty_config_is_refused(configured):
    with pytest.raises(ValueError, match=r"c\.yaml holds no settings"):
        configured("# Nothing yet.\n")
