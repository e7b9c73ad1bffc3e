"""Maps a span model's labels and a base's type names to four coarse classes."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from ...core.name_keys import fold_name, strip_plural


class TypeClass(IntEnum):
    """A coarse entity type. The values index feature vectors."""

    PERSON = 0
    ORGANIZATION = 1
    LOCATION = 2
    OTHER = 3


_WORDS_BY_CLASS = {
    TypeClass.PERSON: """
        per pers person people human individual politician athlete player footballer actor actress
        author writer artist singer musician scientist researcher employee executive director
        president senator minister coach character patient ceo founder journalist persona q5
        人 人物 人名
    """,
    TypeClass.ORGANIZATION: """
        org organization organisation company corporation business enterprise firm bank airline
        manufacturer retailer vendor supplier issuer insurer startup conglomerate subsidiary
        institution university college school agency ministry government party union club team band
        group association charity ngo nonprofit foundation publisher broadcaster newspaper league
        employer empresa organizacion compania q43229 q4830453 q783794 q891723 q6881511 q3918 q7278
        q476028 q215380 q46970 q22687 q163740 q327333 公司 企业 机构 组织
    """,
    TypeClass.LOCATION: """
        loc location gpe geo place fac facility country nation state province region county district
        city town village capital municipality settlement territory continent island river lake sea
        ocean mountain park airport station building bridge street road venue stadium port lugar
        pais ciudad q6256 q3624078 q515 q1549591 q5119 q3957 q532 q486972 q35657 q4022 q23397 q8502
        q23442 q5107 q1248784 地点 地名 城市 国家
    """,
    TypeClass.OTHER: """
        misc miscellaneous norp nationality language product software device vehicle car drug
        chemical disease disorder gene protein species taxon event war election tournament work art
        film movie book novel album song game series law treaty award planet element concept
        producto obra evento q11424 q482994 q7889 q571 q7397 q12136 q16521 q11173 q5398426
        产品 作品 事件 疾病
    """,
}
_CLASS_BY_WORD = {
    word: type_class for type_class, words in _WORDS_BY_CLASS.items() for word in words.split()
}
# Mentions with these labels are values, not names.
_VALUE_LABELS = frozenset(["DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL"])
_COMMON_NOUN_TYPES = frozenset(
    ["disease", "disorder", "symptom", "cancer", "infection", "drug", "chemical", "concept", "term"]
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TRAILING_PHRASE = re.compile(r" (?:of|in|from|by|for) .*")


def is_value_label(label: str) -> bool:
    """Return whether `label` is one of OntoNotes' labels for dates and numbers."""
    return label.upper() in _VALUE_LABELS


@lru_cache(10_000)
def classify_type(type_name: str) -> TypeClass | None:
    """Return the class of a label or type such as "GPE", "PER.NAM" or "dbo:SoccerPlayer".

    The last known word before any preposition decides, so "city of a country" is a city.
    """
    key = fold_name(_CAMEL_CASE_BOUNDARY.sub(" ", type_name))
    for word in reversed(_TRAILING_PHRASE.sub("", key).split()):
        for singular in (word, word.removesuffix("s"), re.sub("ies$", "y", word)):
            if singular in _CLASS_BY_WORD:
                return _CLASS_BY_WORD[singular]
    return None


def classify_types(type_names: Iterable[str]) -> set[TypeClass]:
    """Return the classes of those of `type_names` that have one."""
    return {item for item in map(classify_type, type_names) if item is not None}


def is_common_noun_type(type_name: str) -> bool:
    """Return whether text writes entities of this type in lower case, as it does diseases."""
    return not _COMMON_NOUN_TYPES.isdisjoint(strip_plural(fold_name(type_name)).split())
