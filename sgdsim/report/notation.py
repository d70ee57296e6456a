"""Text whose formulas stand between backticks, typed as one would read them in a terminal.

One source serves the terminal, the page and the figures:

>>> plain("It falls as `gamma^(1/2)`.")
'It falls as gamma^(1/2).'
>>> print(for_matplotlib("It falls as `gamma^(1/2)`."))
It falls as $\\gamma ^{1/2}$.
"""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator

_GREEK = ("alpha", "beta", "gamma", "kappa", "mu", "pi", "rho", "sigma", "tau", "theta")
_FUNCTIONS = ("Tr", "Var", "arcsin", "diag", "exp", "log", "min")
_SYMBOLS = {
    **{name: rf"\{name} " for name in (*_GREEK, "Phi", "Sigma")},
    "E": r"\mathrm{\mathbb{E}}\,",
    "P": r"\mathrm{\mathbb{P}}",
    "<=": r"\leq ",
    ">=": r"\geq ",
    "->": r"\to ",
    "<<": r"\langle ",
    ">>": r"\rangle ",
    "|": r"\Vert ",
    "*": r"^{\ast}",
}
_SCRIPTS = {
    "_": str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"),
    "^": str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"),
}
_TOKEN = re.compile(r"[A-Za-z]+\d?|\d+(?:\.\d+|(?:,\d{3})*)|<=|>=|->|<<|>>|\S")


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Each stretch of the text, and whether it is a formula."""
    for index, piece in enumerate(re.split(r"`([^`]+)`", text)):
        if piece:
            yield piece, bool(index % 2)


def plain(text: str) -> str:
    """The text for a terminal or a CSV file."""
    return "".join(
        piece.replace("<<", "<").replace(">>", ">") if formula else piece
        for piece, formula in pieces(text)
    )


def verbatim(text: object) -> str:
    """A user's text, no part of which may be taken for a formula."""
    return str(text).replace("`", "'")


def with_symbols(text: str) -> str:
    """The text with Greek letters and signs in place of their names, outside its formulas.

    >>> with_symbols("P(S_20 <= 0), gamma = 0.1")
    'P(S₂₀ ≤ 0), γ = 0.1'
    """  # noqa: RUF002
    return "".join(f"`{piece}`" if formula else _lettered(piece) for piece, formula in pieces(text))


def _lettered(prose: str) -> str:
    greek = rf"\b({'|'.join(_GREEK)})(?![a-z])"
    prose = re.sub(greek, lambda name: unicodedata.lookup(f"GREEK SMALL LETTER {name[1]}"), prose)
    prose = re.sub(r"([_^])(\d+)(?!\w|\.\d)", lambda m: m[2].translate(_SCRIPTS[m[1]]), prose)
    return prose.replace("<=", "≤").replace(">=", "≥")


def for_matplotlib(text: str) -> str:
    """The text as a label of a figure."""
    return "".join(
        f"${tex(piece)}$" if formula else piece.replace("$", r"\$")
        for piece, formula in pieces(text)
    )


def tex(formula: str) -> str:
    """One formula in TeX. Bars are norms, and <<x, y>> is an inner product."""
    return _until_closed(deque(_TOKEN.findall(formula)), inside=False)


def _until_closed(tokens: deque[str], inside: bool) -> str:
    """Take tokens to the end or, ``inside`` a parenthesis, to the one that closes it."""
    parts, depth = [], 0
    while tokens:
        token = tokens.popleft()
        depth += (token == "(") - (token == ")")
        if inside and depth < 0:
            break
        if token in ("^", "_", "sqrt") and tokens:
            parts.append(("\\" if token == "sqrt" else "") + f"{token}{{{_operand(tokens)}}}")
        elif token.rstrip("2") in _FUNCTIONS:
            before = r"\," if parts and parts[-1] not in "([/+-=" else ""
            after = "" if tokens and tokens[0] in "([" else r"\,"
            parts.append(rf"{before}\mathrm{{{token.rstrip('2')}}}{'_2' * ('2' in token)}{after}")
        else:
            parts.append(_symbol(token))
    return "".join(parts)


def _operand(tokens: deque[str]) -> str:
    token = tokens.popleft()
    if token == "(":
        return _until_closed(tokens, inside=True)
    return f"-{_operand(tokens)}" if token == "-" and tokens else _symbol(token)


def _symbol(token: str) -> str:
    if token[0].isalpha() and token[-1].isdigit():
        return f"{_symbol(token[:-1])}_{token[-1]}"
    return _SYMBOLS.get(token, token.replace(",", "{,}") if token[0].isdigit() else token)
