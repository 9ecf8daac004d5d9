"""The words that carry no topic."""

FILLER = frozenset(
    """a about above after again against ago all also am an and another any anybody anyone anything are aren as at
    be because been before being below between both but by can cannot could couldn d did didn do does doesn
    doing don done down during each either else ever everything for from further get gets getting got had hadn
    has hasn have haven having he her here hers herself him himself his how i if in into is isn it its itself
    just let ll m many may me might more most much must my myself no nor not now of off on once one only onto or
    other our ours ourselves out over own please rather re really recall regarding remember remind s said same
    say says shall she should shouldn so some somebody somehow someone something such t than that the their
    theirs them themselves then there these they thing things this those through to too under until up upon us
    ve very via was wasn we were weren what when where whether which while who whom whose why will with within
    without would wouldn you your yours yourself""".split()
)

# Characters that are grammar more often than not, in Chinese and Korean. Hiragana is told by its range.
PARTICLES = frozenset(
    "的了吗呢吧啊是在和与及或我你他她它们这那哪什么怎为何有就都也还把被个은는이가을를의에도로와과요까"
)
