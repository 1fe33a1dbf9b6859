"""Texts on which tokenizers tend to differ."""

import ctypes.util
import random
import sys
import unicodedata

PROSE = [
    "Don't stop: it's 3.14159, they'll say -- and WE'VE paid $1,000,000.00 for it!",
    "Über den Wolken muß die Straße wohl grenzenlos sein. İstanbul'da ılık bir akşam.",  # noqa: RUF001
    "L'été dernier, Zoë a mangé un œuf à côté du cañón. Tiếng Việt có nhiều dấu.",
    "ΟΔΟΣ και οδός: η θάλασσα είναι ήσυχη. Съешь же ещё этих мягких булок.",
    "今天天气很好，我们去公园散步。東京の空はｶﾀｶﾅで青い。한국어 문장도 있습니다.",  # noqa: RUF001
    "مرحبًا بالعالم، كيف حالك؟ שָׁלוֹם עולם. می‌خواهم بروم",
    "नमस्ते दुनिया, क्षत्रिय। আমি বাংলায় গান গাই। ภาษาไทยไม่มีช่องว่าง தமிழ் ሰላም",
    "def f(x):\n\tif x  >= 10:\r\n        return x**2  # squared\n\n\n",
    "👩‍👩‍👧‍👦 🇩🇪 👍🏽 ❤️ ① ½ ﬁ ㍿ ™ ｆｕｌｌ 𝔘𝔫𝔦 x²",  # noqa: RUF001
    "",
    " ",
    "  leading and trailing  ",
    "a" * 300,
]
PIECES = [
    *" \t\n\r\0\x0b\x1c\x7f\x85\xa0\xad",
    *"\u0301\u0323\u200b\u200d\u2028\u2581\u3000\ufeff\ufffd\ufe0f",
    *"'s 'T n't ## Ġ ▁ ... 0 12 345 A b É ß Σ ǅ ᄀ ᅡ ᆨ 가 漢 ﬃ".split(),
    *"[CLS] [SEP] [MASK] [UNK] <s> </s> <mask> <unk> <pad>".split(),
    *"<|endoftext|> <extra_id_0> <|im_end|>".split(),
    "   ",
]


def promised_characters():
    """Those of Unicode 14. Python may know later ones, and only ICU tells a character's age."""
    library = ctypes.util.find_library("icuuc")
    find_age = getattr(ctypes.CDLL(library), f"u_charAge_{library.rpartition('.')[2]}")
    age = (ctypes.c_uint8 * 4)()

    def is_promised(character):
        find_age(ord(character), age)
        return age[0] <= 14 and unicodedata.category(character) not in ("Cn", "Cs", "Co")

    return list(filter(is_promised, map(chr, range(sys.maxunicode + 1))))


def seeded(count):
    rng = random.Random(0)
    characters = promised_characters()
    words = " ".join(PROSE).split()
    sources = [PIECES, PIECES, words, characters[:12_000], characters, [" "]]
    return [
        "".join(rng.choice(rng.choice(sources)) for _ in range(rng.randint(1, 14)))
        for _ in range(count)
    ]
