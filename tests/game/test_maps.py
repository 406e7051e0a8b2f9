import pytest

import jaxstaghunt as jsh

ROWS = ["WWWWW", "WP1PW", "W a.W", "WWWWW"]


def rows_of(source):
    return jsh.make(map=source, num_agents=1).params["map"]


def test_text_rows_and_paths_give_one_map(tmp_path):
    path = tmp_path / "my map.txt"
    path.write_text("\n".join(ROWS) + "\n")
    indented = "\n" + "".join(f"    {row}\n" for row in ROWS) + "    "
    assert [rows_of(source) for source in (ROWS, "\n".join(ROWS), indented, path, str(path))] == [ROWS] * 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_map_saved_on_windows(tmp_path, encoding):
    (tmp_path / "map.txt").write_bytes("\r\n".join([*ROWS, "", ""]).encode(encoding))
    assert rows_of(tmp_path / "map.txt") == ROWS


def test_a_map_without_a_border_keeps_its_spaces():
    assert rows_of("   \n 1 \n") == ["   ", " 1 "]
    assert rows_of("P 12") == ["P 12"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"map": ["WWW", "WP", "WWW"]}, "map: row 1 has 2 cells, but row 0 has 3"),
        ({"map": ["P.P", "..x"]}, "map: unknown character 'x' at row 1, col 2"),
        ({"map": []}, "map is 0 x 0"),
        ({"map": ""}, "map is 0 x 0"),
        ({"map": 7}, "map must be rows of text"),
        ({"map": "nowhere.txt"}, "map: cannot read nowhere.txt"),
        ({"map": ["P.."]}, "num_agents_to_spawn is 2, but the map has only 1 spawn_points"),
        ({"map": ["1.2"]}, "the map has only 1 free floor cells"),
        ({"map": ROWS, "spawn_points": [[2, 1], [2, 3]]}, "spawn_points cannot be given beside a map"),
        ({"map": ["..1"], "spawn_points": [[0, 0], [0, 2]]}, r"spawn_points: \[0, 2\]"),
        ({"map": ROWS, "height": 5}, "height is 5, but the map's height is 4"),
    ],
)
def test_a_bad_map_is_named(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jsh.make(**params)
