"""Everyday and programming words that stand in for each other.

They never make a hit. They only raise one that shares another word with a question. Keep the list
general: a group belongs here if any programmer would accept it, whatever they work on.
"""

from functools import cache

from klodmem._text.stems import stem, stems

_GROUPS = """
add append insert; allow permit enable; ask request prompt; begin start launch; big large huge oversized;
block prevent forbid refuse reject deny; break broke broken crash fail; bug defect fault issue problem;
build compile; buy purchase; call invoke; cause reason why; change modify edit alter update; check verify
validate confirm; choose pick select decide; clean tidy cleanup; close shut; combine merge join; complete
finish done; copy duplicate clone; correct right accurate; create make generate; delete remove erase drop wipe
purge; disable off deactivate; disappear vanish missing gone; display show render; download fetch pull;
empty blank; error failure exception; exit quit terminate kill stop; fast quick speed; find search locate
lookup; fix repair solve resolve; flaky intermittent random sporadic; folder directory dir; hang freeze
stall stuck; hide hidden invisible conceal; ignore skip bypass omit; image picture photo screenshot;
job task work; keep retain preserve; limit cap maximum max ceiling; link url href; load read; lock mutex;
message text; minimum min; move relocate rename; new fresh; old stale outdated obsolete; option flag
parameter argument; output result; overwrite clobber replace; permission privilege access; print log;
publish release deploy ship; repeat again twice; reply answer response; reset clear; restart reboot
relaunch; revert undo rollback restore; run execute; save store persist; send post upload push; setting
config configuration preference; shrink reduce decrease; size length; slow sluggish latency lag; small
tiny little short; space spacing margin padding gap; split separate divide; try attempt retry; upgrade
bump; wait delay sleep; warn warning alert; wrong incorrect invalid bad mistaken; grow increase raise;
app application program; auth authentication login signin; credential password secret; db database;
dependency deps package library; doc docs documentation readme; env environment; function method func;
repo repository; ui interface frontend; server backend service; machine host computer; cli terminal console
shell; colour color; grey gray; behaviour behavior; centre center; licence license; temp temporary tmp
scratch; ram memory; test spec; pr pull_request; ci pipeline workflow; hash sha checksum digest;
regex regular_expression pattern; k8s kubernetes; js javascript; ts typescript; py python; postgres postgresql;
mac macos osx; id identifier; init initialize setup; lint linter; async asynchronous; parallel concurrent
simultaneous; symlink symbolic_link; uppercase lowercase case; article post; reader audience visitor;
site website; user customer; assistant claude agent; child kid; mother mom; father dad; film movie; trip
travel journey vacation; house home; car vehicle; happy glad; sad upset; afraid scared fear; ill sick;
like enjoy love prefer; talk speak discuss; help assist support; idea suggestion proposal; goal aim purpose;
rule policy convention; example sample; hard difficult; easy simple; cheap inexpensive; cost price
"""


@cache
def _by_stem() -> dict[str, list[tuple[str, ...]]]:
    groups = [[tuple(item.split("_")) for item in group.split()] for group in _GROUPS.split(";")]
    singles = [(item[0], group) for group in groups for item in group if len(item) == 1]
    table: dict[str, list[tuple[str, ...]]] = {}
    for root, (_, group) in zip(stems(word for word, _ in singles), singles, strict=True):
        table.setdefault(root, []).extend(group)
    return table


def alternatives(word: str) -> tuple[tuple[str, ...], ...]:
    """The word's group, itself included; empty if it has none."""
    return tuple(sorted(set(_by_stem().get(stem(word), ()))))
