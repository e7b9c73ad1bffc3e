"""Closed classes of words that occur in names, in folded form."""

from ...core.name_keys import fold_name


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FUNCTION_WORDS = _parse_words(
    "the of and for in on at to de del la las los le les du des der den di da do y et und von van"
)
# Legal forms at the end of a name. A sequence of them, such as "GmbH & Co. KG", is one form.
LEGAL_SUFFIXES = _parse_words("""
    inc incorporated corp corporation co company companies cos ltd limited llc llp lllp lp plc pllc
    pc na pty pte pvt private proprietary public gmbh mbh ggmbh ag kg kgaa ohg ug ev eg se sa sas
    sarl sca snc scs spa srl sl slu sau sab cv rl nv bv vof bvba sprl ab publ as asa aps oy oyj hf
    ehf kk gk bhd sdn berhad tbk persero ltda limitada cia cie sp zoo oo sro kft zrt nyrt rt doo dd
    ad jsc pjsc ojsc cjsc pao oao ooo zao dac ulc cic fze fzco wll qsc psc bsc
    aktiengesellschaft aktiebolag kabushiki kaisha
    股份有限公司 有限责任公司 有限公司 股份公司 公司 株式会社 有限会社 주식회사
""")
LEGAL_PREFIXES = _parse_words("oao ooo zao pao ao jsc pjsc ojsc cjsc pt ab oy uab sia 株式会社")
# Words that an organization's name can gain or lose without denoting another organization.
GENERIC_WORDS = _parse_words("""
    group groupe groep grupo gruppe gruppo holding holdings international intl worldwide global
    enterprises brands partners associates sons com koninklijke fc afc cf 集团 控股 国际
""")
# Words for a line of business, which short forms omit but which separate a group's companies.
INDUSTRY_WORDS = _parse_words("""
    aerospace air aircraft airline airlines airways assurance athletic automobile automobiles
    automotive aviation bancorp bancshares banco bank banking beverage beverages biosciences
    brewery brewing broadcasting capital chemical chemicals communications computer computers
    construction consulting cosmetics devices electric electronic electronics energy engineering
    entertainment equipment financial finance food foods gas healthcare hotels industrial
    industries instruments insurance interactive investment investments laboratories labs lines
    logistics management manufacturing markets materials media medical microsystems mining motor
    motors networks oil petroleum pharma pharmaceutical pharmaceuticals pictures platforms power
    products properties publishing railroad railway railways realty records resorts resources
    restaurants retail rubber sciences securities semiconductor semiconductors services shipping
    software solutions steel stores studios supermarkets systems technologies technology telecom
    telecommunications therapeutics tire tobacco trading ventures wholesale wireless works
    技术 科技 汽车 电子 电器 网络 实业 工业 通信 银行 航空 保险
""")
# The official prefix of a place, as in "Federal Republic of".
POLITY_WORDS = _parse_words("""
    republic kingdom commonwealth state city town village borough municipality province prefecture
    canton principality duchy sultanate emirate federation federal federative democratic people
    peoples islamic arab socialist bolivarian plurinational grand hashemite oriental independent
""")
POLITY_SUFFIXES = _parse_words("province prefecture municipality governorate federation 省 市 县")
PERSON_TITLES = _parse_words("""
    mr mrs ms miss mx dr prof professor sir dame lord lady rev reverend president senator sen
    governor gov mayor minister chancellor secretary judge justice rep representative gen col capt
    lt sgt coach chairman ceo sr sra don herr frau
""")
PERSON_SUFFIXES = _parse_words("jr sr jnr snr phd md esq obe mbe cbe")
# Each line is a given name and its short forms.
_NICKNAME_LINES = """
    abraham abe, albert al bert, alexander alex sandy sasha, alfred al alf fred, andrew andy drew,
    anthony tony, arthur art, barbara barb, benjamin ben benny, bernard bernie,
    catherine cathy kate katie, charles charlie chuck, christopher chris kit, daniel dan danny,
    david dave, deborah debbie deb, donald don, douglas doug, edward ed eddie ted teddy ned,
    elizabeth liz beth betty betsy, eugene gene, francis frank, frederick fred freddie,
    gerald gerry jerry, gregory greg, harold harry hal, henry harry hank, jacob jake,
    james jim jimmy jamie, jeffrey jeff, jennifer jen jenny, john jack johnny, jonathan jon,
    joseph joe joey, joshua josh, katherine kathy kate katie, kenneth ken kenny, lawrence larry,
    leonard len lenny, margaret maggie meg peggy, matthew matt, michael mike mick mickey,
    nicholas nick, patricia pat patty, patrick pat paddy, peter pete, philip phil, raymond ray,
    rebecca becky, richard dick rick rich ricky, robert bob bobby rob robbie, ronald ron ronnie,
    rudolph rudy, samuel sam, stephen steve, steven steve, susan sue susie, theodore ted teddy,
    thomas tom tommy, timothy tim, victoria vicky, walter walt, william bill billy will willie
"""
NICKNAME_PAIRS = frozenset(
    pair
    for name, *nicknames in map(str.split, _NICKNAME_LINES.split(","))
    for nickname in nicknames
    for pair in ((name, nickname), (nickname, name))
)
# Abbreviated and variant spellings, with the form under which they are compared.
CANONICAL_WORDS = {
    **{"st": "saint", "mt": "mount", "ft": "fort", "univ": "university", "dept": "department"},
    **{"intl": "international", "natl": "national", "assn": "association", "bros": "brothers"},
    **{"mfg": "manufacturing", "labs": "laboratories", "hldgs": "holdings", "grp": "group"},
    **{"svcs": "services", "inst": "institute", "centre": "center", "defence": "defense"},
    **{"organisation": "organization", "tumour": "tumor", "corp": "corporation"},
    **{"inc": "incorporated", "ltd": "limited", "co": "company"},
    **{"ii": "2", "iii": "3", "iv": "4", "vi": "6", "vii": "7", "viii": "8", "ix": "9"},
}
# Each line holds names of one country that differ by more than a prefix such as "Republic of".
_COUNTRY_LINES = """
    United States|United States of America|US|USA|America
    United Kingdom|United Kingdom of Great Britain and Northern Ireland|UK|Britain|Great Britain
    Russia|Russian Federation
    South Korea|Republic of Korea|Korea, Republic of|Korea, South|Korea, Rep.
    North Korea|Democratic People's Republic of Korea|Korea, Democratic People's Republic of|DPRK
    Democratic Republic of the Congo|Congo, Democratic Republic of the|DR Congo|DRC|Congo-Kinshasa
    Czech Republic|Czechia
    Slovakia|Slovak Republic
    Kyrgyzstan|Kyrgyz Republic
    France|French Republic
    Italy|Italian Republic
    Portugal|Portuguese Republic
    Greece|Hellenic Republic
    Argentina|Argentine Republic
    Switzerland|Swiss Confederation
    Mexico|United Mexican States
    Syria|Syrian Arab Republic
    Laos|Lao People's Democratic Republic|Lao PDR
    Vietnam|Viet Nam
    Turkey|Türkiye
    Ivory Coast|Côte d'Ivoire
    Myanmar|Burma
    East Timor|Timor-Leste
    Cape Verde|Cabo Verde
    Eswatini|Swaziland
    Brunei|Brunei Darussalam
    Netherlands|The Netherlands|Holland
    Vatican|Vatican City|Holy See
    Taiwan|Taiwan, Province of China|Chinese Taipei
"""
_COUNTRY_GROUPS = [
    [*map(fold_name, line.split("|"))] for line in _COUNTRY_LINES.strip().split("\n")
]
COUNTRY_SYNONYMS = {key: group for group in _COUNTRY_GROUPS for key in group}
