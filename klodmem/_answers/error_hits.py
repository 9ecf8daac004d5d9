"""What a search with `kind=error` adds to its hits: each failure's fix."""

from klodmem._answers.absence import advice
from klodmem._answers.describe import related_message
from klodmem._answers.fixes import trace_fix
from klodmem._answers.results import HistoryHit, Hit, Results
from klodmem._answers.search import Search
from klodmem._answers.view import View
from klodmem._keep.policy import Policy
from klodmem._model import Notice, Topic
from klodmem._search.request import Request
from klodmem._search.weights import Weights

_MAX_REPEATS = 4  # of one failure, among which a fix is looked for
# A hit is taken for the error that was asked about if its fit reaches both of these.
_SHARE_OF_BEST_FIT = 0.75
_LEAST_FIT = 0.5
_ALL_WORDS = 0.999  # the fit of a text that has all the words together, allowing for rounding
_LOOKED_AT = 3  # hits of any kind


def with_fixes(view: View, request: Request, results: Results) -> Results:
    """Give each hit its fix, unless it may be another error. That fix would read as the answer."""
    best_fit = max((hit.fit for hit in results.hits), default=0)
    least_fit = max(_SHARE_OF_BEST_FIT * min(best_fit, 1), _LEAST_FIT)
    hits: list[Hit] = []
    for hit in results.hits:
        if not isinstance(hit, HistoryHit):
            hits.append(hit)
        elif hit.fit < least_fit:
            hits.append(hit._replace(remark="may be another error"))
        else:
            hits.append(_with_fix(view, request, hit))
    return results._replace(hits=tuple(hits))


def _with_fix(view: View, request: Request, hit: HistoryHit) -> HistoryHit:
    """Add to a failure the messages that show how it ended."""
    failure = view.snapshot.message(hit.passage)
    repeats = [view.snapshot.message(other) for other in hit.alike_passages[:_MAX_REPEATS]]
    wordings = "\n".join([request.query, *request.also])
    fix = trace_fix(view, failure, repeats, wordings)
    related = [related_message(view, message, relation) for relation, message in fix.related]
    return hit._replace(related=tuple(related), was_fixed=fix.is_fixed, remark=fix.remark)


def with_plain_mention(
    view: View, request: Request, results: Results, weights: Weights, policy: Policy
) -> Results:
    """If no error has the query's text but another message does, name that message.

    A failure is not always recorded as one: it may be in an output, or told in a reply.
    """
    has_the_text = any(hit.fit > 1 for hit in results.hits)
    if has_the_text or not request.query or request.offset:
        return results
    any_kind = request._replace(kind="", order="relevance", group="message", limit=_LOOKED_AT)
    search = Search(view, any_kind, weights, policy.known_secrets())
    best_fit = max((hit.fit for hit in results.hits), default=0)
    for hit in search.run(["history"]).hits:
        if hit.fit >= _ALL_WORDS and hit.fit > best_fit:
            text = (
                f"{hit.ref} has this text, but is not recorded as an error: {hit.snippet.text} "
                "Search without `kind` for more."
            )
            # Whatever the errors show, it is not true that this never came up.
            kept = [notice for notice in results.notices if notice != advice(request)]
            return results._replace(notices=(*kept, Notice(Topic.ADVICE, text)))
    return results
