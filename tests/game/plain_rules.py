"""The rules a second time, in plain Python on snapshots, for the packed game to be checked against.

Chance is left out: the order is given, spawning is fixed, and resources return in place or never.
"""

import copy

STEPS = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}
FACINGS = list(STEPS)
NAMES = [
    "NOOP",
    "FORWARD",
    "BACKWARD",
    "STEP_LEFT",
    "STEP_RIGHT",
    "TURN_LEFT",
    "TURN_RIGHT",
    "ATTACK",
    "PUNISH",
]
SPECIES = {"1": "stag", "2": "hare"}


def turned(facing, quarters):
    return FACINGS[(FACINGS.index(facing) + quarters) % 4]


class PlainGame:
    """Keeps the turn numbers of events, as the rules are written, where the real game counts down."""

    def __init__(self, params, snapshot):
        self.p, self.t = params, 0
        self.grid = {(r, c): x for r, row in enumerate(snapshot["grid"]) for c, x in enumerate(row)}
        self.agents = {i: copy.copy(agent) for i, agent in enumerate(snapshot["agents"]) if agent}
        for agent in self.agents.values():
            agent |= {"cell": (agent["row"], agent["col"]), "home": (agent["row"], agent["col"]), "fired": {}}
            agent["thaws"] = 0
        self.wounds, self.defeats, self.beams = {}, {}, {}

    def on_grid(self):
        return {i: agent for i, agent in self.agents.items() if agent["cell"]}

    def is_frozen(self, agent):
        return self.t < agent["thaws"]

    def is_free(self, cell):
        return self.grid.get(cell) == " " and all(agent["cell"] != cell for agent in self.agents.values())

    def play(self, actions, order):
        self.t += 1
        players = self.on_grid()
        self.return_agents()
        self.move_world()
        self.rewards = [0.0] * len(actions)
        self.pay()
        for i in order:
            if (
                i in players
                and players[i]["cell"]
                and not self.is_frozen(players[i])
                and NAMES[actions[i]] not in (self.p["disabled_actions"] or ())
            ):
                self.act(i, players[i], NAMES[actions[i]])
        if self.t >= self.p["max_turns"]:
            self.pay()
        return self.rewards

    def return_agents(self):
        for agent in self.agents.values():
            if self.t == agent["thaws"]:
                agent["health"] = self.p["agent_health"]
            if (
                not agent["cell"]
                and self.t >= agent["removed"] + self.p["respawn_lag"]
                and self.is_free(agent["home"])
            ):
                agent |= {
                    "cell": agent["home"],
                    "facing": "north",
                    "health": self.p["agent_health"],
                    "fired": {},
                }

    def move_world(self):
        self.beams = {"ATTACK": set(), "PUNISH": set()}
        for cell, wound in list(self.wounds.items()):
            if self.t - wound["hit"] >= self.p["heal_delay"] and self.p["health_regeneration_rate"]:
                wound |= {"damage": wound["damage"] - self.p["health_regeneration_rate"], "attackers": set()}
                if wound["damage"] <= 0:
                    del self.wounds[cell]
        for cell, (turn, character) in list(self.defeats.items()):
            if self.t > turn + self.p["site_cooldown"]:
                if self.p["resource_respawn"] == "off":
                    del self.defeats[cell]
                elif self.t > turn + self.p[f"{SPECIES[character]}_regeneration_cooldown"] and self.is_free(
                    cell
                ):
                    self.grid[cell] = self.defeats.pop(cell)[1]

    def pay(self):
        for i, agent in self.agents.items():
            self.rewards[i] += agent["pending_reward"]
            agent["pending_reward"] = 0.0

    def act(self, i, agent, action):
        if action in ("ATTACK", "PUNISH"):
            self.fire(i, agent, action)
        elif action.startswith("TURN"):
            agent["facing"] = turned(agent["facing"], 1 if action == "TURN_RIGHT" else -1)
        elif action != "NOOP":
            way = turned(agent["facing"], ["FORWARD", "STEP_RIGHT", "BACKWARD", "STEP_LEFT"].index(action))
            target = (agent["cell"][0] + STEPS[way][0], agent["cell"][1] + STEPS[way][1])
            if self.is_free(target):
                agent |= {"cell": target, "facing": way if self.p["simplified_movement"] else agent["facing"]}

    def fire(self, i, agent, action):
        cooldown = self.p["attack_cooldown" if action == "ATTACK" else "beam_cooldown"]
        if action in agent["fired"] and self.t <= agent["fired"][action] + cooldown:
            return
        agent["fired"][action] = self.t
        self.rewards[i] -= self.p[f"{action.lower()}_cost"]
        beam = self.beam(agent, action)
        self.beams[action] |= set(beam)
        for cell in beam:
            if action == "ATTACK" and self.grid[cell] in SPECIES:
                self.hit(i, cell)
        victims = [other for cell in beam for other in self.agents.values() if other["cell"] == cell]
        for other in victims[: 1 if self.p["punish_victims"] == "first" else None] * (action == "PUNISH"):
            self.punish(other)

    def punish(self, agent):
        agent["health"] = max(agent["health"] - 1, 0)
        if not agent["health"] and self.p["punishment"] == "freeze":
            agent["thaws"] = self.t + self.p["freeze_duration"]
        elif not agent["health"]:
            agent |= {"cell": None, "removed": self.t}

    def beam(self, agent, action):
        """Its cells, the nearest first."""
        return [cell for *_, cell in sorted(self.spots(agent, action))]

    def box(self, agent, length, radius):
        lanes = range(-radius, radius + 1)
        return [spot for lane in lanes for spot in self.lane(agent, lane, range(1, length + 1))]

    def spots(self, agent, action):
        if action == "ATTACK" and self.p["area_attack"]:
            reach = [2, 2]
        elif action == "ATTACK" and self.p["single_tile_attack"]:
            return self.box(agent, self.p["attack_range"], self.p["attack_radius"])
        elif action == "PUNISH" and self.p["punish_shape"] == "box":
            return self.box(agent, self.p["beam_length"], self.p["beam_radius"])
        else:
            reach = [self.p["beam_length"] - lane for lane in range(self.p["beam_radius"] + 1)]
        beam = self.lane(agent, 0, range(1, reach[0] + 1))
        for side in (-1, 1):
            for lane in range(1, len(reach)):
                cells = self.lane(agent, side * lane, range(reach[lane] + 1))
                if not cells:
                    break
                beam += cells
        return beam

    def lane(self, agent, lane, distances):
        ahead, right, cells = STEPS[agent["facing"]], STEPS[turned(agent["facing"], 1)], []
        for distance in distances:
            cell = tuple(agent["cell"][axis] + distance * ahead[axis] + lane * right[axis] for axis in (0, 1))
            if self.grid.get(cell, "W") == "W":
                break
            cells.append((distance, abs(lane), lane, cell))
        return cells

    def hit(self, i, cell):
        species, roster = SPECIES[self.grid[cell]], self.p["agent_config"]
        if species == "stag" and not roster[i]["can_hunt"]:
            return
        wound = self.wounds.setdefault(cell, {"damage": 0, "attackers": set()})
        wound |= {"damage": wound["damage"] + 1, "hit": self.t, "attackers": wound["attackers"] | {i}}
        if wound["damage"] < self.p[f"{species}_health"]:
            return
        others = (
            []
            if roster[i]["exclusive_reward"]
            else [j for j in self.on_grid() if j != i and self.shares(j, cell)]
        )
        values = [member.get(f"{species}_reward", self.p[f"{species}_reward"]) for member in roster]
        self.rewards[i] += values[i] / (1 + len(others))
        for j in others:
            self.agents[j]["pending_reward"] += values[j] / (1 + len(others))
        self.agents[i][f"{species}s"] += 1
        self.defeats[cell], self.grid[cell] = (self.t, self.grid[cell]), " "
        del self.wounds[cell]

    def shares(self, j, cell):
        if not self.p["agent_config"][j]["can_receive_shared_reward"] or self.is_frozen(self.agents[j]):
            return False
        if self.p["accurate_reward_allocation"]:
            return j in self.wounds[cell]["attackers"]
        distance = max(abs(a - b) for a, b in zip(self.agents[j]["cell"], cell, strict=True))
        return distance <= self.p["reward_sharing_radius"]
