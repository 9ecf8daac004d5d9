"""The parameters of ranking. The formulas are in ranking.py, and the docs explain them."""

from typing import NamedTuple


class Weights(NamedTuple):
    """The default values are those in use. Tests and benchmarks switch single ones off."""

    # The weights of terms. A stand-in's is a share of its word's.
    rarity: float = 0.77  # the power to which IDF is raised
    synonym: float = 0.95
    variant: float = 0.85  # the word in another form, or inside a longer one
    correction: float = 0.7
    question: float = 0.5  # how much the question counts beside each of its other wordings

    # What is added for a passage's words, on a scale where all words of the query weigh 1.
    saturation: float = 0.6  # BM25's k1
    presence: float = 0.35  # the share of a word's weight that a text earns however long it is
    phrase: float = 0.6  # for a wording as it was typed
    closeness: float = 0.3
    neighbour: float = 0.35  # for words that only the passages next to it have
    nearby: float = 0.2  # for words that only the two dozen passages before it have
    card: float = 0.6  # for words in its note's name and description

    # Factors on that sum.
    coverage: float = 0.65  # added to 1 for holding all of one wording
    form: float = 1.0  # the power to which the weight of its form is raised
    command: float = 1.6  # in place of that weight, for a shell call, if the question asks for one
    later_part: float = 0.8  # for a long message's passages after the first
    project: float = 1.5  # in the current project
    session: float = 1.2  # in the asking session
    period: float = 2.0  # in a session of the time that the question names
    scripted: float = 0.6  # in a session that a program ran
    rewound: float = 0.8  # in a turn that was undone
    crowded: float = 0.85  # in a session that has two better hits
    # A note was written to be found again, so it goes ahead of a message that fits as well.
    note_first: float = 1.1

    # A reply is weak unless one of its first hits passes one of these bars. See verdict.py.
    sure_fit: float = 0.66
    confidence: float = 4.0
    note_confidence: float = 3.7
    reworded: float = 0.8  # a factor on either bar of confidence, with `also`

    # The optional stages.
    fusion_k: float = 10  # of reciprocal rank fusion
    rerank: float = 0.7  # a reranker's share in the final order
