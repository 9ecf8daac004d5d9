"""Invented prose, code and tool output with the statistics of real transcripts.

What a search index feels is how many terms there are, how they are spread and how often they
repeat. So words come from a Zipf law with no last rank, and the vocabulary grows with the text.
Each project and session favours words of its own, and a text tends to reuse its words and shapes.
"""

import random
import re
from functools import lru_cache


def _split(text, separator=None):
    return [part for line in text.strip("\n").split("\n") for part in line.split(separator)]


# The commonest function words, per thousand words of prose. The rest trail off by rank.
_FREQUENT = {
    "the": 50,
    "to": 17,
    "and": 15,
    "a": 14,
    "is": 10,
    "in": 9,
    "for": 9,
    "with": 8,
    "I": 8,
    "it": 7,
}
_OTHERS = _split("""
me let now that on you of this all from no what not be are as but so we can if by at or will was
have should when only then there which has into also do they your each one more just an before
after both it's how why any than would does here still because about these where some other been
could don't
""")
FUNCTION_WORDS = _FREQUENT | {
    word: max(1, round(60 / (rank + 7))) for rank, word in enumerate(_OTHERS)
}

COMMON_WORDS = _split("""
test file name error type data line value code run use new add check path user list set get time
string result config tests update text change read message build files key call fix request output
source work case index state first function make need see server client response log method status
content start write create version table field issue branch commit option default model class
module package input remove find look format number count item page size event task query cache
load parse handle support project session context command script object array token node view next
last end open close send save show keep move pass fail missing empty valid local remote main base
root target current existing same correct simple single full real old good right wrong better
instead already again never always changes added updated running using failed passed returns needs
works calls uses fixed removed created database schema column row record entry header body route
handler service worker queue job thread lock stream buffer batch limit offset range filter sort
merge split join match search replace copy delete import export install deploy release review
debug trace warning exception timeout retry connection port host address account login password
permission role group member order price payment email image link button form style layout
component render template label title description comment note example step plan approach problem
reason question answer detail summary report feature behavior logic pattern rule structure
interface implementation dependency environment variable argument parameter property setting
directory folder repository document library framework migration validation coverage performance
memory process system network storage resource instance operation action mode level flag hook
helper wrapper verify ensure apply convert compare compute resolve extract include contain provide
allow require expect define return skip ignore wait try stop reset clean refresh sync fetch push
pull store track measure large small long short slow fast high low public private internal shared
unused optional complete ready
""")

_SYLLABLES = [
    onset + vowel
    for onset in _split("b c d f g h j k l m n p r s t v w z st tr ch pl")
    for vowel in "aeiou"
]
_CODAS = "nrltmdkxp"
_SUFFIXES = ("", "", "", "", "s", "s", "ed", "ing")
_FOREIGN = ["é", "ü", "ñ", "ø"]

_CODE = _split("""
    $i = $i($w, $w)|    const $c = await $w.$c($w);|    if ($w.$w !== $n) {|    }|  }|}|    });|
    return $w.$c($w[:], "$w")|def $s(self, $w: $T) -> $T:|func ($w *$T) $T($w string) error {
    if err != nil {|    // $P|    # $P|  // $P|    $w: "$w $w",|    $w.$s = $w[$n]
    for $w in $w.$w():|        $w.$w("$w $f $w", $w)
    assert $w.$w == $n|class $T($T):|    } else {
    $w, $c := $w.$T($w, &$w{})|  <div class="$w-$w">{$w}</div>
    $w: $T,|    self.$s = $s or None|- $P
    if not $w and $w > $n:|        return nil
    let $w = &$w.$w + $n;|  "$w": "$w-$w",|$P|    $w = true
import { $T } from "./$w/$w";
""", "|")  # fmt: skip
_OUTPUT = _split("""
$p: $w $f $w|$p|$h $P|ok  $w/$w/$w $n.$ns|--- $w: $T ($n.$ns)|$w: $n|  $w $w ... ok|$P|$P
$n $w, $n $w in $n.$ns|-rw-r--r--  1 $w $w $n $n:$n $w.$x|  "$w": "$w",|+    $w.$w($w)|-    $w = $c
[$w] $s=$n $w=$w|  ✓ $P ($n ms)| M $w/$w.$x
$w/$w.$x:$n:    $w := $c($w)|@@ -$n,$n +$n,$n @@|=== $w $w ===
  $w-$w  $n.$n.$n|$w/$w.$x:$n:  // $P|------ $w $w $n ------|  {"$w": "$w", "$s": "$T"}
""", "|")  # fmt: skip
_ERRORS = _split("""
$TError: $w $f $w '$i'|  File "$p", line $n, in $s|    at $c ($p:$n:$n)|error: cannot $w $w: $P
$w/$w.$x:$n:$n: undefined: $c|FAILED $w/$w.$x::$s - expected $n, got $n|fatal: $P|warning: $P
""", "|")  # fmt: skip
_COMMANDS = _split("""
git $w --$w $w|cd $p &&|grep -rn "$i" $w/$w.$x
npm run $w -- --$w 2>&1|python -m $w.$w -k $s|tail -$n;
go test ./$w/... -run $T|ls -la $w/$w|echo "$P";|git show $h --stat|cat $w/$w.$x
""", "|")  # fmt: skip
_PROSE = [
    *["$P $P.", "$P, $P.", "$P $P $P.", "$P: $P.", "$P $P.\n\n", "$P ($P)."],
    *[
        "$P `$i` $P.",
        "$P `$w.$x` $f $n $w.",
        "$P — $P.",
        "\n- **$W $w**: $P",
        "\n- `$i()` $P",
        "$P?",
    ],
    *["\n\n## $W $w\n", "$P `$w/$w/$w`.", "\n$n. $P", "\n| `$c` | $n | $w-$w |", "$P → `$T.$w`."],
]


def _compile(templates):
    """Turn each template into (literal, slot) pairs, so that filling one needs no parsing."""
    return [re.findall(r"([^$]*)(?:\$(.)|\Z)", template)[:-1] for template in templates]


_STYLES = {
    "prose": (_compile(_PROSE), " "),
    "code": (_compile(_CODE), "\n"),
    "output": (_compile(_OUTPUT), "\n"),
    "error": (_compile(_ERRORS), "\n"),
    "command": (_compile(_COMMANDS), " "),
}
_FUNCTION_DRAWS = [word for word, weight in FUNCTION_WORDS.items() for _ in range(weight)]


@lru_cache(maxsize=1 << 16)
def word_at(rank):
    """Return the word of this rank: English at first, then invented, and longer if rarer."""
    if rank < len(COMMON_WORDS):
        return COMMON_WORDS[rank]
    rest, coda = divmod(rank, len(_CODAS))
    word, mix = "", coda * 37
    while rest:
        rest, digit = divmod(rest, len(_SYLLABLES))
        # Mixing each digit into the next spreads the words evenly over the alphabet.
        mix = (mix * 7 + digit * 13) % len(_SYLLABLES)
        word += _SYLLABLES[mix]
    if rank % 499 == 0:
        word += _FOREIGN[rank % len(_FOREIGN)]
    return word + _CODAS[coda] + _SUFFIXES[rank % len(_SUFFIXES)]


def _rank(chance, head=170):
    """Draw from Zipf-Mandelbrot with exponent 1.9: the vocabulary grows as the size's root."""
    return int(head * ((1 - chance) ** -1.1 - 1))


@lru_cache(maxsize=1 << 14)
def _name_parts(number):
    mixed = number * 2_654_435_761
    return [word_at(_rank(mixed % prime / prime)) for prime in (10_007, 10_009)]


class Writer:
    """Writes the texts of one session of one project."""

    def __init__(self, rng, project):
        self.rng, self.project = rng, project
        self.random = rng.random
        own = random.Random(project)
        self.project_words = [word_at(_rank(own.random(), 400)) for _ in range(300)]
        self.session_words = [word_at(_rank(rng.random(), 300)) for _ in range(60)]
        self.root = (
            f"/home/dev/{word_at(own.randrange(1000, 9000))}/{word_at(own.randrange(9000, 10**5))}"
        )
        self.extensions = [own.choice(["py", "ts", "go", "rs", "js"])] * 4 + ["md", "json"]
        self.names = {"c": [], "s": [], "T": [], "p": []}
        self.used = []

    def word(self):
        draw, used = self.random, self.used
        # The longer a text runs, the more it repeats itself.
        count = len(used)
        if draw() * (count + 45) < count * 0.74:
            word = used[int(draw() * count)]
        elif (source := draw()) < 0.2:
            word = self.project_words[int(draw() ** 2 * 300)]
        elif source < 0.3:
            word = self.session_words[int(draw() ** 2 * 60)]
        else:
            word = word_at(_rank(draw()))
        used.append(word)
        return word

    def phrase(self):
        draw, word, glue = self.random, self.word, _FUNCTION_DRAWS
        count = 3 + int(draw() * 5)
        return " ".join(
            [glue[int(draw() * len(glue))] if draw() < 0.35 else word() for _ in range(count)]
        )

    def name(self, kind):
        """An identifier or a path: usually one that the session has used lately."""
        known = self.names[kind]
        if known and self.random() < 0.6:
            return known[-1 - int(self.random() ** 4 * len(known))]
        # A project's names follow a Zipf law of their own, so its sessions share the common ones.
        first, second = _name_parts(self.project + _rank(self.random(), 25))
        if kind == "p":
            name = f"{self.root}/src/{first}/{second}.{self.rng.choice(self.extensions)}"
        elif kind == "s":
            name = f"{first}_{second}"
        else:
            name = (first.title() if kind == "T" else first) + second.title()
        known.append(name)
        return name

    def _slot(self, kind):
        match kind:
            case "P":
                return self.phrase()
            case "n":
                return str(int(10 ** (self.random() ** 2 * 3.6)) - 1)
            case "c" | "s" | "T" | "p":
                return self.name(kind)
            case "i":
                return self.name("c" if self.random() < 0.5 else "s")
            case "f":
                return self.rng.choice(_FUNCTION_DRAWS)
            case "W":
                return self.word().title()
            case "x":
                return self.rng.choice(self.extensions)
            case "h":
                return self.rng.randbytes(20).hex()[: 7 if self.random() < 0.8 else 40]
        return ""

    def text(self, style, length, *, related=False):
        """Return about `length` characters. A `related` text reuses the last one's words."""
        templates, separator = _STYLES[style]
        draw, word, slot = self.random, self.word, self._slot
        if not related:
            self.used = self.used[-3:]
        lines, shapes, size = [], [], 0
        while size < length:
            if style != "prose" and draw() * (len(shapes) + 4) < len(shapes) * 0.8:
                shape = shapes[int(draw() * len(shapes))]
            else:
                shape = templates[int(draw() * len(templates))]
            line = "".join(
                [literal + (word() if kind == "w" else slot(kind)) for literal, kind in shape]
            )
            # Code and logs also repeat themselves in longer runs than a word.
            if style != "prose" and len(lines) > 2 and draw() < 0.2:
                line = lines[int(draw() * len(lines))]
            shapes.append(shape)
            lines.append(line[0].upper() + line[1:] if style == "prose" else line)
            size += len(line) + 1
        text = separator.join(lines)
        # Cut at a word's end, but not so short that texts repeat by chance.
        end = text.find(" ", max(length - 3, 28))
        return (text if end < 0 else text[:end]).strip()
