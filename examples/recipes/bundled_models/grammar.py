r"""Generates text from a context-free grammar.

In a grammar file, an unindented `name:` starts a rule, and each indented line below it is one
alternative; alternatives can also follow the colon, separated by `|`. Braces are expanded:

    {name}          a rule, or a pool of strings that the caller provides
    {name#1}        the same expansion wherever it occurs in one passage
    {a|b|}          one of the alternatives
    {3..17}         an integer in that inclusive range
    {2..5*text}     two to five expansions of the text
    {upper:text}    a string method or `wide` (full-width digits) applied to the text
    {ORG=text}      a mention that overrides the teacher's labels; `O=` marks text with no mention

`\n` is a line break, and `\s` a space.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from random import Random

from storage import Span

Expander = Callable[[], str]

# Private-use characters delimit an override until the passage is complete.
OVERRIDE_PATTERN = re.compile("\ue000(\\w+)\ue001(.*?)\ue002", re.DOTALL)
FULL_WIDTH_DIGITS = {code: code + 0xFEE0 for code in b"0123456789"}
TRANSFORMS = {
    "upper": str.upper,
    "lower": str.lower,
    "title": str.title,
    "capitalize": lambda text: text[:1].upper() + text[1:],
    "wide": lambda text: text.translate(FULL_WIDTH_DIGITS),
    "join": lambda text: re.sub(r"[^\w\ue000-\ue002]", "", text),
}


def _split_top_level(source: str, separators: str) -> list[str]:
    """Split `source` at `separators` outside braces; with "{}", at the outermost braces."""
    parts, depth = [""], 0
    for character in source:
        depth -= character == "}"
        if depth == 0 and character in separators:
            parts.append("")
        else:
            parts[-1] += character
        depth += character == "{"
    if depth:
        raise ValueError(f"unbalanced braces in {source!r}")
    return parts


class Grammar:
    def __init__(self, source: str, pools: Mapping[str, Sequence[str]], random: Random) -> None:
        self.random, self.pools, self.bindings = random, pools, {}
        blocks = re.findall(r"(?m)^([\w-]+):(.*)((?:\n[ \t].*)*)", source)
        self.rules: dict[str, Expander | None] = {name: None for name, _, _ in blocks}
        for name, inline, indented in blocks:
            lines = [line.strip() for line in indented.split("\n")[1:]]
            self.rules[name] = self._compile_choice(lines or _split_top_level(inline.strip(), "|"))

    def _compile_choice(self, alternatives: Sequence[str]) -> Expander:
        expanders = list(map(self._compile_text, alternatives))
        return lambda: self.random.choice(expanders)()

    def _compile_text(self, source: str) -> Expander:
        parts = _split_top_level(source, "{}")
        literals = [part.replace(r"\n", "\n").replace(r"\s", " ") for part in parts[::2]]
        pairs = list(zip(map(self._compile_braces, parts[1::2]), literals[1:], strict=True))
        return lambda: literals[0] + "".join([expand() + literal for expand, literal in pairs])

    def _compile_braces(self, source: str) -> Expander:
        if len(alternatives := _split_top_level(source, "|")) > 1:
            return self._compile_choice(alternatives)
        if match := re.fullmatch(r"(\d+)\.\.(\d+)(?:\*(.+))?", source):
            low, high = int(match[1]), int(match[2])
            if not match[3]:
                return lambda: str(self.random.randint(low, high))
            expand = self._compile_text(match[3])
            return lambda: "".join([expand() for _ in range(self.random.randint(low, high))])
        if match := re.fullmatch(r"([a-z]+):(.+)", source):
            transform, expand = TRANSFORMS[match[1]], self._compile_text(match[2])
            return lambda: transform(expand())
        if match := re.fullmatch(r"([A-Z]+)=(.+)", source):
            expand = self._compile_text(match[2])
            return lambda: f"\ue000{match[1]}\ue001{expand()}\ue002"
        return self._compile_reference(source)

    def _compile_reference(self, source: str) -> Expander:
        name, is_bound, _ = source.partition("#")
        if name not in self.rules and not self.pools.get(name):
            raise ValueError(f"{name!r} is neither a rule nor a pool with at least one string")

        def expand() -> str:
            return (
                self.rules[name]() if name in self.rules else self.random.choice(self.pools[name])
            )

        def expand_once() -> str:
            if source not in self.bindings:
                self.bindings[source] = expand()
            return self.bindings[source]

        return expand_once if is_bound else expand

    def generate_passage(self) -> tuple[str, list[Span]]:
        """Return an expansion of the rule `passage`, and its overrides."""
        self.bindings.clear()
        text, *parts = OVERRIDE_PATTERN.split(self.rules["passage"]().strip())
        overrides = []
        for label, mention, following in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            overrides.append((len(text), len(text) + len(mention), label.upper()))
            text += mention + following
        return text, overrides
