"""The little grammar that a stemmer lacks: words that carry no topic, and irregular forms."""

FILLER = frozenset(
    """a about above after again against ago all also am an and another any anything are aren as at be because
    been before being below between both but by can cannot could couldn d did didn do does doesn doing don done
    down during each either else ever for from further get gets getting got had hadn has hasn have haven having
    he her here hers herself him himself his how i if in into is isn it its itself just let ll m many may me
    might more most much must my myself no nor not now of off on once only onto or other our ours ourselves out
    over own please re really s same shall she should shouldn so some something such t than that the their
    theirs them themselves then there these they thing things this those through to too under until up upon us
    ve very via was wasn we were weren what when where whether which while who whom whose why will with within
    without would wouldn you your yours yourself""".split()
)

# Common in any English, but scarce enough in a programmer's history for their rarity to mislead.
LIGHT = frozenset(
    """able actually ahead almost alone along already although always anybody anymore anyone anyway anywhere apart
    around away back bad basically became become best better bit came certain come comes coming completely day
    days despite earlier end enough entire entirely especially even eventually every everybody everyone everything
    everywhere exactly far few finally first found gave give given gives go goes going gone good great half happen
    happened happens however instead keep keeps kept kind kinds knew know last later least less like likely little
    long look looked looking looks lot lots made make makes making matter maybe mean means meant nearly need needed
    needs neither never new next nobody none nothing often one ones others part people perhaps place places pretty
    probably properly put puts putting quite rather real recall regarding remember remind right said saw say saying
    says see seem seemed seems seen several simply since somebody somehow someone sometimes somewhere soon sort
    still stuff supposed sure take taken takes taking tell think though thought three time times together told took
    totally toward towards tried try trying turn turned turns twice two unless use used uses using usual usually
    want wanted wants way ways well went whatever whenever wherever whole work worked working works yet""".split()
)

# Characters that are grammar more often than not, in Chinese and Korean. Hiragana is told by its range.
PARTICLES = frozenset(
    "的了吗呢吧啊是在和与及或我你他她它们这那哪什么怎为何有就都也还把被个은는이가을를의에도로와과요까"
)

_IRREGULAR = """become became; begin began begun; bend bent; bind bound; blow blew blown; break broke broken;
    bring brought; build built; buy bought; catch caught; choose chose chosen; come came; deal dealt; dig dug;
    draw drew drawn; drink drank drunk; drive drove driven; eat ate eaten; fall fell fallen; feed fed;
    feel felt; fight fought; find found; fly flew flown; forbid forbade forbidden; forget forgot forgotten;
    freeze froze frozen; give gave given; go went gone goes; grow grew grown; hang hung; hear heard;
    hide hid hidden; hold held; keep kept; know knew known; lead led; learn learnt; leave left; lend lent;
    lose lost; make made; mean meant; meet met; override overrode overridden; overwrite overwrote overwritten;
    pay paid; rebuild rebuilt; rerun reran; rewrite rewrote rewritten; ride rode ridden; rise rose risen;
    run ran; say said; see saw seen; seek sought; sell sold; send sent; shoot shot; show shown; shrink shrank
    shrunk; sing sang sung; sit sat; sleep slept; speak spoke spoken; spend spent; spin spun; stand stood;
    steal stole stolen; stick stuck; swim swam swum; take took taken; teach taught; tear tore torn; tell told;
    think thought; throw threw thrown; understand understood; undo undid undone; wake woke woken;
    wear wore worn; win won; write wrote written; child children; foot feet; index indices; life lives;
    man men; matrix matrices; mouse mice; person people; tooth teeth; vertex vertices; woman women"""

INFLECTIONS = {word: tuple(group.split()) for group in _IRREGULAR.split(";") for word in group.split()}
