"""Everyday and programming words that stand in for each other.

They never make a hit. They only raise one that shares another word with a question. Keep the list
general: a group belongs here if any programmer would accept it, whatever they work on.
"""

from functools import cache

from klodmem._text.stems import stem, stems

_GROUPS = """
add append insert; allow permit enable; approve approval permission confirm consent; ask request prompt; begin start
launch startup boot; big large huge oversized enormous giant massive; block prevent forbid refuse reject deny
decline; break broke broken crash fail; bug defect fault issue problem; build compile; bundle package pack; buy
purchase; call invoke; cause reason; change modify edit alter update; check verify validate confirm; choose pick
select decide; clean tidy cleanup prune; close shut; combine merge join; complete finish done; copy duplicate clone;
correct right accurate; create make generate; delete remove erase drop wipe purge discard; abandon drop discard
cancel scrap; destroy corrupt damage wreck ruin clobber; disable off deactivate; disappear vanish missing gone;
appear visible show display; display render draw; download fetch pull; empty blank; error failure exception; exit
quit terminate kill stop; fast quick speed performance; find search locate lookup grep; fix repair solve resolve;
flaky intermittent random sporadic; folder directory dir; hang freeze stall stuck deadlock; hide hidden invisible
conceal; ignore skip bypass omit exclude; image picture photo screenshot; job task; keep retain preserve; limit cap
maximum max ceiling quota; link url href; load import; lock mutex; minimum min; move relocate rename; location path;
old stale outdated obsolete legacy deprecated; leftover orphan stale residue remnant; option flag parameter
argument; output result; overwrite clobber replace override; swap replace switch; permission privilege access; print
log; publish release deploy ship; repeat duplicate double twice; reply answer response; reset clear; restart reboot
relaunch; revert undo rollback restore; run execute; save store persist; send post upload push; setting config
configuration preference; shrink reduce decrease trim; shorten truncate cut trim; size length; slow sluggish latency
lag; small tiny little short; space spacing margin padding gap; split separate divide; attempt retry; upgrade bump;
wait delay sleep pause; warn warning alert; notify notification alert toast; wrong incorrect invalid mistaken; fake
mock stub dummy bogus phantom; grow increase raise; conflict clash collide collision mismatch; app application
program; auth authentication login signin; credential password secret token; db database; dependency deps package
library; doc docs documentation readme manual; env environment; function method func; repo repository; ui interface
frontend; server backend service; machine host computer pc laptop; cli terminal console shell; colour color; grey
gray; behaviour behavior; centre center; licence license; temp temporary tmp scratch throwaway; ram memory; test
spec; pr pull_request; ci pipeline workflow; hash sha checksum digest; regex regular_expression pattern; k8s
kubernetes; js javascript; ts typescript; py python; postgres postgresql; mac macos osx apple; id identifier; init
initialize setup; lint linter; async asynchronous background; parallel concurrent simultaneous race; symlink
symbolic_link shortcut; uppercase lowercase capitalization capitalisation case; article post; reader audience
visitor; site website; user customer; assistant claude agent ai; chat conversation session transcript; plugin
extension addon; dialog popup modal; button control widget; toggle checkbox switch; menu dropdown; collapse fold
expand collapsible; screen monitor display desktop; browser chrome firefox; gpu graphics cuda; cpu processor; disk
drive storage volume; network internet connection; mail email; timeout deadline expire; schedule cron periodic
nightly daily; infinite endless forever loop; automatic auto automate; manual by_hand; default fallback; mandatory
required compulsory; detect discover infer guess; measure benchmark profile; count number total; sort order rank;
filter exclude; convert transform translate migrate; parse parser; format style layout; font typeface; icon symbol
emoji; dash hyphen; whitespace space blank; newline line_break crlf; leak expose reveal; secure security
vulnerability exploit; encrypt cipher; harden protect guard safety; pin pinned locked fixed; hardcode hard_code;
sync synchronize mirror; backup snapshot; zip archive compress tarball; review audit inspect; silent quiet; noisy
verbose spam; unused dead; rewrite refactor restructure; container docker; root admin sudo; child kid; mother mom;
father dad; film movie; trip travel journey vacation; house home; car vehicle; happy glad; sad upset; afraid scared
fear; ill sick; enjoy love prefer favorite favourite; talk speak discuss; help assist support; idea suggestion
proposal; goal aim purpose; rule policy convention; example sample; hard difficult; easy simple; cheap inexpensive;
cost price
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
