"""Let a language model play a few episodes of the text view. It needs `torch` and `transformers`.

python examples/language_model.py HuggingFaceTB/SmolLM2-135M-Instruct
"""

import sys

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies

RULES = (
    "You are a hunter on a grid. ATTACK hits the cells just ahead of you. A hare falls to one hunter and is "
    "worth 3. A stag falls only if two hunters attack it in the same turn, and is worth 12. "
    "Answer with the number of one allowed action."
)


class Reader:
    """It samples among the allowed digits, so it never gives an answer that cannot be read."""

    def __init__(self, name: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.digits = self.tokenizer.convert_tokens_to_ids(list("012345678"))

    @torch.inference_mode()
    def act(self, observation: str, action_mask: np.ndarray) -> int:
        chat = [{"role": "system", "content": RULES}, {"role": "user", "content": observation}]
        prompt = self.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        logits = self.model(**prompt, logits_to_keep=1).logits[0, -1, self.digits]
        allowed = logits.masked_fill(~torch.tensor(action_mask), -torch.inf)
        return int(torch.multinomial(allowed.softmax(0), 1))


if __name__ == "__main__":
    torch.manual_seed(0)
    reader = Reader(sys.argv[1])  # It remembers nothing, so all episodes may use the one object.
    env = jsh.make("StagHunt-Dilemma-v0", max_turns=12)
    table = policies.seated([policies.from_python(lambda: reader, text=True), "cooperator-v0"])
    for row in analysis.evaluate(env, table, episodes=3, per_episode=True)["per_episode"]:
        print({name: row[name] for name in ("episode", "agent", "episode_return", "stags", "hares")})
