"""The one set of ranking parameters. docs/ranking.md explains them, and measures what each adds."""

from typing import NamedTuple


class Weights(NamedTuple):
    # The query. Shares are of a plain word's weight.
    filler: bool = True
    inflections: bool = True
    spelling: bool = True
    affixes: bool = True
    compound: float = 0.7  # `a.b_c` whole, beside its words
    part: float = 0.35  # each part of `camelCase`
    volatile: float = 0.35  # numbers, hashes and folders in a pasted error
    synonym: float = 0.85
    guess: float = 0.7  # a corrected spelling
    rarity: float = 0.8  # the power to which IDF is raised

    # Either corpus.
    phrase: float = 0.6
    closeness: float = 0.3
    coverage: float = 0.2
    project: float = 1.5

    # History.
    saturation: float = 0.3
    length: float = 0.7
    fullness: float = 0.05
    before: float = 0.45
    after: float = 0.3
    decay: float = 0.8
    partner: float = 0.6
    session: float = 0.4
    title: float = 0.2
    period: float = 1.6
    opening: float = 0.2
    intent: float = 2.0  # for the kind of record that a question asks for
    current_session: float = 1.2
    prompt: float = 1.0
    call: float = 0.7
    edit: float = 0.6
    output: float = 0.6
    dump: float = 0.35
    error: float = 0.9
    thinking: float = 0.8

    # Memory.
    note_saturation: float = 2.8
    note_length: float = 0.9
    card: float = 4.0
    heading: float = 2.0
    section: float = 0.2

    # Optional stages.
    fusion_k: float = 10
    vector_exact: float = 0.2
    vector_least: float = 0.35
    vector_most: float = 1.5
    vector_base: float = 1.3  # added to similarities of 0 to 1
    vector_fullness: float = 0.15
    vector_call: float = 0.85
    vector_before: float = 0.3
    vector_session: float = 0.5
    vector_card: float = 0.3
    rerank: float = 0.7
