"""Every code that the source says is worded in every language, with the same slots."""

import ast
import re
from pathlib import Path
from string import Formatter

import pytest

from workbench.messages import LANGUAGES
from workbench.messages.catalogue import catalogue
from workbench.types.findings import KINDS

ROOT = Path(__file__).parents[2]
ENGLISH = catalogue("en")
SOURCES = {path: path.read_text(encoding="utf-8") for path in ROOT.glob("workbench/**/*.py")}
ASSETS = [
    path.read_text(encoding="utf-8") for kind in ("html", "js", "jinja") for path in ROOT.glob(f"assets/**/*.{kind}")
]


def slots(entry):
    return {name for _, name, _, _ in Formatter().parse(entry) if name}


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_each_language_has_every_entry_with_the_same_slots(language):
    other = catalogue(language)
    assert other.keys() ^ ENGLISH.keys() == set()
    assert [code for code, entry in ENGLISH.items() if slots(entry) != slots(other[code])] == []


def test_each_finding_has_a_label_a_remedy_and_a_clause_for_sentences():
    needed = {f"findings.{code}.{part}" for code in KINDS for part in ("label", "remedy", "verdict")}
    assert needed - ENGLISH.keys() == set()


def test_no_chinese_entry_is_a_copy_of_an_english_sentence():
    copied = [code for code, entry in catalogue("zh").items() if entry == ENGLISH.get(code)]
    assert [
        code for code in copied if re.search(r"\b[a-z]{2,} [a-z]{2,}\b", re.sub(r"\{.*?\}", "", ENGLISH[code]))
    ] == []


def test_each_code_that_is_said_exists_and_gets_its_slots():
    wrong = []
    for path, source in SOURCES.items():
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Call(func=ast.Name("say"), args=[ast.Constant(code)], keywords=keywords):
                    given = {keyword.arg for keyword in keywords}
                    if code not in ENGLISH or (None not in given and given != slots(ENGLISH[code])):
                        wrong.append(f"{path.name}: {code}")
    in_assets = {code for text in ASSETS for code in re.findall(r"""\bsay\(["']([\w.-]*\w)["'][,)]""", text)}
    assert wrong + sorted(in_assets - ENGLISH.keys()) == []
