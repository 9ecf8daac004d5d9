"""The one set of ranking parameters. docs/ranking.md explains them, and measures what each adds."""

from typing import NamedTuple


class Weights(NamedTuple):
    # The query. Shares are of a plain word's weight; 0 switches a kind of term off.
    filler: bool = True  # whether to drop it
    inflection: float = 0.95  # `ran` for run
    compound: float = 0.7  # `a.b_c` whole, beside its words
    part: float = 0.35  # each part of `camelCase`
    volatile: float = 0.35  # numbers, hashes and folders in a pasted error
    synonym: float = 0.95
    synonym_rarity: float = 0.7  # how far a common synonym counts for less than its word
    correction: float = 0.7
    rarity: float = 0.77  # the power to which IDF is raised
    tool_rarity: float = 0.05  # how much a row of tool traffic counts towards a word's being common
    topical: float = 0.12  # the power of a word's frequency in tool traffic over that in talk
    asked: float = 0.5  # the query's say beside each of its other wordings

    # Either corpus.
    phrase: float = 0.6
    closeness: float = 0.35
    coverage: float = 0.65
    project: float = 1.5
    note_first: float = 1.3  # a note was written to be found again, so it goes ahead of a message that fits as well
    session_rank: float = 2  # sessions are ordered by the sum of 1 / (this + rank) over their best hits

    # History.
    saturation: float = 0.6
    length: float = 1.0
    early_length: float = 0.3  # how much of that applies before a text is read, when no repetition makes up for it
    fullness: float = 0.03
    before: float = 0.55  # for a word that a message lacks, and one of the two before it holds
    after: float = 0.45  # or the next one
    stretch: float = 0.24  # or one of the 16 to 32 before it; as much again if several do
    stretch_held: float = 0.1  # for a word that it holds, and others there do too
    period: float = 2.0
    partner: float = 0.6
    command: float = 2.0  # for a shell call, if the question asks for one
    how: float = 1.3  # or how a thing was done
    described: float = 0.7  # for words in Claude's description of a shell call
    current_session: float = 1.2
    scripted: float = 0.6
    rewound: float = 0.8
    prompt: float = 1.0
    thinking: float = 0.85
    summary: float = 0.7
    call: float = 0.75
    to_do: float = 0.6  # on top of `call`
    edit: float = 0.65
    output: float = 0.6
    dump: float = 0.35
    error: float = 0.9

    # Memory.
    note_saturation: float = 2.8
    note_length: float = 0.9
    card: float = 4.0
    heading: float = 2.0
    section: float = 0.2

    # A reply is weak unless one of its first hits has this much confidence, or holds the `sure` share of the query.
    weak: float = 4.1
    weak_reworded: float = 3.2
    weak_note: float = 2.85
    sure: float = 0.66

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
