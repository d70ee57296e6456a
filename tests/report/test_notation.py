import pytest

from sgdsim import claims, figures
from sgdsim.report import notation
from sgdsim.report.typeset import typeset


@pytest.mark.parametrize(
    ("formula", "tex"),
    [
        ("n^(-1/(1 + tau))", r"n^{-1/(1+\tau )}"),
        ("t^-alpha + 1", r"t^{-\alpha }+1"),
        ("sqrt(n_b / n) / pi", r"\sqrt{n_{b}/n}/\pi "),
        ("|theta_n - theta*|^2", r"\Vert \theta _{n}-\theta ^{\ast}\Vert ^{2}"),
        ("c1 log2 N <= 10,000", r"c_1\,\mathrm{log}_2\,N\leq 10{,}000"),
        ("min(1, 2c)", r"\mathrm{min}(1,2c)"),
        ("<<g_k, g_(k+1)>>", r"\langle g_{k},g_{k+1}\rangle "),
    ],
)
def test_tex(formula, tex):
    assert notation.tex(formula) == tex


def test_every_statement_is_typeset_whole():
    texts = [text for each in claims.CLAIMS.values() for text in each.marked if text]
    for text in [*texts, *(each.statement for each in figures.FIGURES.values())]:
        prose = "".join(piece for piece, formula in notation.pieces(text) if not formula)
        assert not set(prose) & set("^_=<>`"), text
        assert notation.with_symbols(prose) == prose, text
        assert typeset(text).count("<svg") == text.count("`") / 2, text


def test_the_terminal_gets_no_backticks():
    assert claims.CLAIMS["pflug-mean"].statement.endswith("-gamma Tr[HC (2I - gamma H)^-1].")
    assert not any("`" in f"{each.statement}{each.note}" for each in claims.CLAIMS.values())


@pytest.mark.parametrize("text", ["<script>", "`<script>`", '`"><script>\\$`', "` `<script>`^`"])
def test_text_stays_text(text):
    assert "<script" not in typeset(text)


def test_symbols_leave_formulas_and_longer_words_alone():
    assert notation.with_symbols("mu much `mu` k^2.5") == "μ much `mu` k^2.5"
