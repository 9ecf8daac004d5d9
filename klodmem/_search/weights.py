"""The one set of ranking parameters. docs/ranking.md explains them. `signals.py` has the weight of each form."""

from typing import NamedTuple


class Weights(NamedTuple):
    # Terms. A stand-in's weight is a share of its word's.
    rarity: float = 0.77  # the power to which IDF is raised
    synonym: float = 0.95
    relative: float = 0.85  # the word in another form, or inside a longer one
    correction: float = 0.7
    asked: float = 0.5  # the query's say beside each of its other wordings

    # What a passage holds, on a scale where all the query's words are worth about 1.
    saturation: float = 0.6  # BM25's k1
    presence: float = 0.35  # the share of a word's worth that a text has however long it is
    phrase: float = 0.6
    closeness: float = 0.3
    neighbour: float = 0.35
    stretch: float = 0.2
    card: float = 0.6

    # Factors.
    coverage: float = 0.65  # added to 1 for holding all of one wording
    form: float = 1.0  # the power to which the weight of its form is raised
    command: float = 1.6  # in place of that weight, for a shell call, if the question asks for one
    later_part: float = 0.8
    project: float = 1.5
    session: float = 1.2
    period: float = 2.0
    scripted: float = 0.6
    rewound: float = 0.8
    note_first: float = (
        1.1  # a note was written to be found again, so it goes ahead of a message that fits as well
    )

    # A reply is weak unless one of its first hits has this much confidence, or holds the `sure` share of the query.
    weak: float = 4.1
    weak_note: float = 3.7
    reworded: float = 0.8  # of either, with `also`
    sure: float = 0.66

    # Optional stages.
    fusion_k: float = 10  # of reciprocal rank fusion
    rerank: float = 0.7  # a reranker's say in the final order
