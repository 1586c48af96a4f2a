"""Has models in several roles write a benchmark from a spec. Start reading at `pipeline`.

The work goes in rounds. The designer plans categories, the generator writes candidates (one item,
or the instances of one template), and the validator and the adversary review them. The accepted
candidates make a draft, which the pilot models answer, and the analyst decides what the next round
replaces. The best draft is then frozen, which means stored as a benchmark version, and is run on a
held-out model.

Each role's prompt is a file in `sessions/prompts`.
"""
