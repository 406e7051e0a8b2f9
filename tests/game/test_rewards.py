import pytest

from tests.scenes import ATTACK, BACKWARD, NOOP, PUNISH, Scene


def test_a_lone_hunter_takes_a_hare_whole():
    scene = Scene(">2").play(ATTACK)
    assert (scene.reward, scene.state.hares.tolist(), scene.state.ready.tolist()) == (
        [3, 0, 0],
        [1, 0, 0],
        [1, 0, 0],
    )
    assert scene.events["hares"] == [1, 0, 0]


def test_a_lone_hunter_never_takes_a_stag():
    scene = Scene(">1")
    assert [scene.play(ATTACK).reward[0] for _ in range(6)] == [0] * 6


def test_the_last_blow_is_paid_now_and_the_share_next_turn():
    scene = Scene(">1<").play(ATTACK, ATTACK)
    assert (scene.reward, scene.state.pending_reward.tolist()) == ([0, 50, 0], [50, 0, 0])
    assert (scene.events["stag_hits"], scene.events["stags"]) == ([1, 1, 0], [0, 1, 0])
    assert scene.events["shares"] == [[0, 0, 0], [50, 50, 0], [0, 0, 0]]
    assert (scene.state.stags.tolist(), scene.state.interacted.tolist()) == ([0, 1, 0], [0, 0, 0])
    assert (scene.play().reward, scene.state.interacted.tolist()) == ([50, 0, 0], [1, 0, 0])
    assert (scene.play().reward, scene.state.interacted.tolist()) == ([0, 0, 0], [0, 0, 0])


def shares(scene):
    return scene.play(ATTACK).events["shares"][0]


@pytest.mark.parametrize(
    ("radius", "expected"), [(0, [12, 0, 0]), (1, [12, 0, 0]), (2, [6, 0, 6]), (3, [4, 4, 4])]
)
def test_sharing_goes_by_chebyshev_distance_from_the_resource_through_walls(radius, expected):
    assert shares(Scene(">.2W.^ WWWWWW ....^.", hare_reward=12, reward_sharing_radius=radius)) == expected


def test_each_resource_of_one_attack_has_its_own_sharers():
    assert shares(Scene(">22.^", hare_reward=12)) == [18, 6, 0]


@pytest.mark.parametrize(
    ("traits", "expected"),
    [
        ([{}, {"can_receive_shared_reward": False}], [6, 0, 6]),
        ([{"can_receive_shared_reward": False}], [4, 4, 4]),
        ([{"exclusive_reward": True}], [12, 0, 0]),
        ([{}, {"exclusive_reward": True}], [4, 4, 4]),
        ([{}, {"can_hunt": False}], [4, 4, 4]),
        ([{"hare_reward": 30}, {"hare_reward": 0}, {"stag_reward": 1}], [10, 0, 4]),
    ],
)
def test_traits(traits, expected):
    assert shares(Scene(">2^^", traits=traits, hare_reward=12)) == expected


def test_a_negative_share_is_paid_without_the_interaction_flag():
    scene = Scene(">2^", traits=[{}, {"hare_reward": -2}]).play(ATTACK).play()
    assert (scene.reward[1], scene.state.interacted[1]) == (-1, False)


def test_an_agent_removed_earlier_in_the_turn_gets_no_share():
    scene = Scene(">2^ >..", agent_health=1, agents=[{"health": 5}], hare_reward=12)
    assert scene.play(ATTACK, NOOP, PUNISH, order=(2, 0, 1)).events["shares"][0] == [6, 0, 6]


def test_a_share_reaches_an_agent_that_has_since_been_removed():
    scene = Scene(">2^ >..", agent_health=1, agents=[{"health": 5}], hare_reward=12).play(
        ATTACK, NOOP, PUNISH
    )
    assert (scene.play().reward[1], scene.timestep.active[1]) == (4, False)


def test_the_last_turn_pays_what_is_pending():
    scene = Scene(">2^", max_turns=1, agents=[{}, {"pending_reward": 10}]).play(ATTACK)
    assert (scene.reward, scene.state.pending_reward.tolist()) == ([1.5, 11.5, 0], [0, 0, 0])


class TestAccurateAllocation:
    def scene(self, picture, **params):
        return Scene(
            picture, accurate_reward_allocation=True, **{"heal_delay": 9, "attack_cooldown": 0, **params}
        )

    def test_attackers_share_at_any_distance_and_bystanders_do_not(self):
        scene = self.scene(">1.<. .^...").play(NOOP, ATTACK).play(NOOP, BACKWARD)
        assert shares(scene) == [50, 50, 0]

    def test_any_healing_clears_the_list(self):
        scene = self.scene(">1<", stag_health=3, heal_delay=2).play(NOOP, ATTACK).play(NOOP, ATTACK).wait(2)
        assert scene.snapshot["wounds"] == [
            {"row": 0, "col": 1, "damage": 1, "turns_ago": 2, "attackers": []}
        ]
        scene.env = scene.env.replace(health_regeneration_rate=0)
        assert shares(scene.play(ATTACK)) == [100, 0, 0]

    def test_a_rate_of_zero_is_no_healing(self):
        scene = self.scene(">1<", heal_delay=1, health_regeneration_rate=0).play(NOOP, ATTACK).wait(2)
        assert shares(scene) == [50, 50, 0]

    def test_a_harmless_attack_is_not_listed(self):
        scene = self.scene(">1<", stag_health=1, traits=[{}, {"can_hunt": False}]).play(NOOP, ATTACK)
        assert shares(scene) == [100, 0, 0]

    def test_a_regrown_resource_has_no_attackers(self):
        scene = self.scene(">1<", site_cooldown=0).play(ATTACK, ATTACK).wait(2).play(ATTACK)
        assert shares(scene) == [100, 0, 0]
