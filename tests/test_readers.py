"""Column files, CoNLL-U, standoff formats, compression, directories and pipes."""

import gzip
import os
import re
import sys
from pathlib import Path
from random import Random

import pytest
from support import generate_documents, get_iob_tags, get_mention_texts

from fofe_hf.core.errors import Diagnostics
from fofe_hf.data import InputError, files, read_dataset, read_documents
from fofe_hf.data.reading import stream_documents

ADA = ("Ada Lovelace", "PER")
OSLO = ("Oslo", "LOC")
COLUMNS = "Ada B-PER\nLovelace I-PER\nleft O\n\n#oslo B-LOC\n# O\n"
EXPECTED = [[ADA], [("#oslo", "LOC")]]


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_documents(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS,
        COLUMNS.replace(" ", "\t"),
        COLUMNS.replace(" ", "   ").replace("\n", " \n"),
        COLUMNS.replace(" ", "\t").replace("\n", "\t\n"),
        "\ufeff" + COLUMNS.replace("\n", "\r\n").rstrip(),
        COLUMNS.replace("\n", "\r"),
        "\n\n" + COLUMNS.replace("\n\n", "\n\n \n\n"),
        "# a comment\n# text = O\n" + COLUMNS.replace("\n\n", "\n\n# two words\n"),
        "-DOCSTART- O\n\n" + COLUMNS.replace("\n\n", "\n-DOCSTART- -X- O\n"),
        "word tag\n" + COLUMNS,
        COLUMNS.replace(" ", ";").replace("\n\n", "\n;\n"),
        re.sub(r"(\S+) (\S+)", r'"\1"\t"\2"', COLUMNS),
        "1 Ada B-PER\n2 Lovelace I-PER\n3 left O\n\n1 #oslo B-LOC\n2 # O\n",
        "Ada NNP I-NP I-PER\nLovelace NNP I-NP I-PER\nleft VB I-VP O\n\n#oslo NN I-NP I-LOC\n",
    ],
)
def test_column_file_variants(read_content, content):
    assert list(map(get_mention_texts, read_content("train.txt", content))) == EXPECTED
    assert (
        list(map(get_mention_texts, read_content("eng.train.gz", gzip.compress(content.encode()))))
        == EXPECTED
    )


@pytest.mark.parametrize(
    "tags",
    [
        "I-X I-X I-X B-X O I-Y",
        "B-X I-X I-X B-X O B-Y",
        "B-X I-X E-X S-X O S-Y",
        "B-X I-X L-X U-X O U-Y",
        "B-X M-X E-X S-X O S-Y",
    ],
)
def test_every_tag_scheme(read_content, tags):
    tags = tags.replace("Y", "creative-work.NOM").split()
    [document] = read_content(
        "a.conll", "".join(f"{word} {tag}\n" for word, tag in zip("abcdef", tags, strict=True))
    )
    assert get_mention_texts(document) == [("a b c", "X"), ("d", "X"), ("f", "creative-work.NOM")]


def test_bare_types_unknown_words_and_characters(read_content):
    [document] = read_content("a.conll", "Ada PER\nLovelace PER\nin O\nOslo LOC\nor ?\n")
    assert (get_mention_texts(document), document.unlabelled) == ([ADA, OSLO], [(21, 23)])
    [document] = read_content("a.conll", "在 O\n北 B-LOC\n京 I-LOC\n\u3000 O\n")
    assert (document.text, get_mention_texts(document)) == ("在北京\u3000", [("北京", "LOC")])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", '"\tO\nOslo\tB-LOC\n,\tO\n'),
        ("a.tsv", '""""\tO\nOslo\tB-LOC\n","\tO\n'),
        ("a.csv", '"""",O\nOslo,B-LOC\n",",O\n'),
        ("a.csv", '",O\nOslo,B-LOC\n,,O\n'),
    ],
)
def test_quotes_and_commas_as_words(read_content, name, content):
    [document] = read_content(name, content)
    assert (document.text, get_mention_texts(document)) == ('" Oslo ,', [OSLO])


def test_a_column_for_each_nesting_level(read_content):
    content = "Bank\tB-ORG\tO\tO\t\nof\tI-ORG\tO\tO\t\nOslo\tI-ORG\tB-LOC\tO\t\n"
    assert get_mention_texts(read_content("a.tsv", content)[0]) == [("Bank of Oslo", "ORG"), OSLO]
    assert get_mention_texts(read_content("a.tsv", content, tag_columns=[3])[0]) == [OSLO]


def test_document_markers_join_sentences(read_content):
    content = "# newdoc id = x\na O\n\nb B-X\n\n-DOCSTART- (y)\nc O\n\n-DOCSTART-\nd O\n"
    expected = [("x", "a\nb"), ("y", "c"), ("a.conll:3", "d")]
    assert [
        (document.id, document.text) for document in read_content("a.conll", content)
    ] == expected
    assert len(read_content("a.conll", COLUMNS, whole_files=True)) == 1


def test_random_layouts_round_trip(read_content):
    random = Random(0)
    for seed in range(25):
        documents = generate_documents("ner", 8, seed)
        delimiter = random.choice([" ", "\t", "  ", " \t"])
        has_index = random.random() < 0.5
        extra_cells = ["NN"] * random.randrange(3)
        lines = []
        for document in documents:
            rows = zip(document.text.split(), get_iob_tags(document), strict=True)
            for word_number, (word, tag) in enumerate(rows, 1):
                index_cells = [str(word_number)] if has_index else []
                lines.append(delimiter.join([*index_cells, word, *extra_cells, tag]))
            lines += [""] * random.randint(1, 3)
        reloaded = read_content("a.conll", random.choice(["\n", "\r\n"]).join(lines))
        for actual, expected in zip(reloaded, documents, strict=True):
            assert (actual.text, actual.mentions) == (expected.text, expected.mentions)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conll", "a B-X\nb I-X\nc B_PER\n", r'a.conll:3: invalid tag "B_PER"'),
        ("a.conll", "a O\nb B_PER\n", r'a.conll:2: invalid tag "B_PER"'),
        ("a.conll", "a DT\nb NN\n", r'a.conll:1: invalid tag "DT"'),
        ("a.conll", "a 0\nb 1\n", r'a.conll:1: invalid tag "0"'),
        ("a.conll", "a O\nb\nc O\n", "a.conll:2: 1 columns, where the file has 2"),
        ("a.conll", "José B-PER\n".encode("cp1252"), "a.conll: this is not utf-8.*--encoding"),
        ("a.conll", "a O\n".encode("utf-16"), "--encoding utf-16"),
        ("a.conll", "a O\n".encode("utf-16-le"), "--encoding utf-16"),
        ("a.conll.gz", gzip.compress(b"a O\n" * 99)[:-9], "damaged"),
        ("a.xlsx", "PK", "export it as text"),
        ("a.xml", "<PubmedArticleSet>\n<a></b>", "a.xml:2: invalid XML"),
        ("a.txt", "1|t|Oslo\n1\t0\t3\tRome\tLOC\t-\n", "a.txt:2: the mention is 'Rome'"),
        ("a.txt", "1|t|Oslo\n1\t0\t9\tOslo\tLOC\t-\n", "a.txt:2: the span 0-9"),
        ("a.txt", "1|t|Oslo\n1\t0\tx\tOslo\tLOC\t-\n", "a.txt:2: expected id, start"),
        ("a.txt", "1|t|Oslo\n2\t0\t4\tOslo\tLOC\t-\n", "a.txt:2: .* does not follow"),
    ],
)
def test_malformed_files_name_the_location_and_the_cause(read_content, name, content, message):
    with pytest.raises(InputError, match=message):
        read_content(name, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read_content, encoding):
    assert (
        read_content("a.txt", "José B-PER\n".encode(encoding), encoding=encoding)[0].text == "José"
    )


def test_a_document_over_the_size_limit_is_refused(read_content, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_CHARACTERS", 50)
    with pytest.raises(InputError, match=r"a.txt:2: .* may hold 50 characters"):
        read_content("a.txt", "short\n" + "long " * 20, annotation=None)


def format_conllu(*rows):
    return (
        "".join(
            f"{index}\t{word}\t_\t{pos}\t_\t_\t0\tdep\t_\t{misc}\n"
            for index, word, pos, misc in rows
        )
        + "\n"
    )


def test_conllu(read_content):
    content = "# newdoc id = d\n# global.Entity = GRP-etype-identity\n" + format_conllu(
        ("1-2", "Bankof", "_", "_"),
        (1, "Bank", "NOUN", "Entity=(1-ORG"),
        (2, "of", "ADP", "_"),
        ("2.1", "the", "DET", "_"),
        (3, "Oslo", "PROPN", "Entity=(2-LOC-Q585)1)|SpaceAfter=No"),
    )
    content += format_conllu((1, "Ada", "PROPN", "NER=B-PER"), (2, "Lovelace", "_", "NER=L-PER"))
    [document] = read_content("a.conllu", content.replace("\n", "\r\n"))
    assert get_mention_texts(document) == [("Bank of Oslo", "ORG"), OSLO, ADA]
    assert (document.id, document.mentions[1].kb_id) == ("d", "Q585")
    tags = read_content("a.conllu", content, annotation="tags")[0].tags
    assert tags == ["NOUN", "ADP", "PROPN", "PROPN", None]
    with pytest.raises(InputError, match=r"a.conllu:5: 9 columns"):
        read_content("a.conllu", content.replace("\tADP", ""))


@pytest.mark.parametrize("start", [16, 15])
def test_brat_with_offsets_from_before_or_after_crlf(tmp_path, start):
    (tmp_path / "d.txt").write_bytes(b"Ada Lovelace .\r\nOslo and Bergen ports")
    (tmp_path / "annotation.conf").write_text("[entities]")
    (tmp_path / "d.ann").write_text(
        f"T1\tPER 0 12\tAda Lovelace\nT2\tLOC {start} {start + 4}\tOslo\n"
        f"T3\tFAC {start} {start + 4};{start + 16} {start + 21}\tOslo ports\n"
        "R1\tIn Arg1:T1 Arg2:T2\nA1\tSure T1\n#1\tAnnotatorNotes T1\tnote\n"
        "N1\tReference T2 Wikidata:Q585\tOslo\n"
    )
    diagnostics = Diagnostics()
    [document] = read_documents(tmp_path, diagnostics=diagnostics)
    assert get_mention_texts(document) == [ADA, ("Oslo and Bergen ports", "FAC"), OSLO]
    assert (document.id, document.mentions[2].kb_id) == ("d", "Wikidata:Q585")
    assert diagnostics.counts["discontinuous mentions widened to one span"] == 1


@pytest.mark.parametrize("nil", ["--NME--", "NIL0042", "-1", ""])
def test_pubtator(read_content, nil):
    content = (
        '7|t|In Oslo\n7|a|"Ada" left.\n7\t3\t7\tOslo\tLOC\tD1|D2\tseventh\n'
        f"7\t8\t13\t Ada \tPER\t{nil}\n7\tCID\tD1\tD2\n\n8|t|Nothing\n8|a|\n"
    )
    diagnostics = Diagnostics()
    first, second = read_content("corpus.txt", content, diagnostics=diagnostics)
    assert get_mention_texts(first) == [OSLO, ('"Ada"', "PER")]
    assert [mention.kb_id for mention in first.mentions] == ["D1|D2", None]
    assert (second.id, second.text, diagnostics.counts.total()) == ("8", "Nothing", 1)


def test_tac_edl(read_content, tmp_path):
    (tmp_path / "doc.1.xml").write_text("<p>Oslo is a city</p>")
    rows = "r\tm1\tOslo\tdoc.1:3-6\tm.05l64\tGPE\tNAM\t1\n"
    rows += "r\tm2\tcity\tdoc.1:13-16\tNIL1\tGPE\tNOM\t1\n"
    [document] = read_content("gold.tab", rows)
    assert get_mention_texts(document) == [("Oslo", "GPE"), ("city", "GPE.NOM")]
    assert [mention.kb_id for mention in document.mentions] == ["m.05l64", None]
    with pytest.raises(InputError, match=r"gold.tab:1: no file for document \.\./doc.1"):
        read_content("gold.tab", rows.replace("doc.1", "../doc.1"))


def test_pubmed(read_content):
    article = (
        "<PubmedArticle><MedlineCitation><PMID>5</PMID><Article><ArticleTitle>On <i>E. coli</i>"
        "</ArticleTitle><Abstract><AbstractText>A &amp; B</AbstractText><AbstractText>C"
        "</AbstractText></Abstract></Article></MedlineCitation></PubmedArticle>"
    )
    content = gzip.compress(f"<PubmedArticleSet>{article * 2}</PubmedArticleSet>".encode())
    documents = read_content("a.xml.gz", content, annotation=None)
    assert [(document.id, document.text) for document in documents] == [
        ("5", "On E. coli\nA & B\nC")
    ] * 2


def test_plain_text_directories_and_globs(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, text in [("a.txt", "I am\n\ntwo\n"), ("sub/a.txt", "three"), (".DS_Store", "\0")]:
        (tmp_path / name).write_text(text)

    def read_texts(source):
        return [
            (document.id, document.text) for document in read_documents(source, annotation=None)
        ]

    assert read_texts(tmp_path / "*.txt") == [("a.txt:1", "I am"), ("a.txt:3", "two")]
    assert read_texts(tmp_path) == [("a", "I am\n\ntwo\n"), ("sub/a", "three")]
    with pytest.raises(InputError, match="no such file"):
        read_texts("data/missing.conll")


def test_labels_are_renamed_merged_and_filtered(read_content):
    diagnostics = Diagnostics()
    content = "a B-GPE\nb B-FAC\nc B-PER\n"
    rename = {"GPE": "LOC", "FAC": "LOC"}
    [document] = read_content(
        "a.conll", content, rename_labels=rename, keep_labels=["LOC"], diagnostics=diagnostics
    )
    assert get_mention_texts(document) == [("a", "LOC"), ("b", "LOC")]
    assert diagnostics.format_lines() == [
        f"mentions labelled PER left out: 1 ({document.source} 'c')"
    ]


def test_read_dataset_round_trips(read_content, tmp_path):
    documents = read_content("a.conll", COLUMNS + "or ?\n")
    reloaded = read_documents(read_dataset(tmp_path / "a.conll"))
    for actual, expected in zip(reloaded, documents, strict=True):
        expected.words = None
        assert actual == expected


@pytest.mark.parametrize("suffix", files.COMPRESSION_MODULES)
def test_compressed_chunks_are_read_and_damage_is_reported(read_content, suffix):
    name = f"a.conll{suffix}"
    lines = COLUMNS.encode().splitlines(keepends=True)
    content = b"".join(files.compress_chunk(line, Path(name)) for line in lines)
    assert list(map(get_mention_texts, read_content(name, content))) == EXPECTED
    for damaged in (content[:-5], COLUMNS.encode()):
        with pytest.raises(InputError, match=f"{name}: the {suffix} file is damaged"):
            read_content(name, damaged)


def test_generated_ids_are_unique_across_files(tmp_path):
    for name in ("a/x.txt", "b/x.txt", "b/x.md", "a/y.jsonl", "b/y.jsonl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"text": "Oslo"}' if name.endswith("jsonl") else "Oslo")

    def read_ids(source, **options):
        return [document.id for document in read_documents(source, annotation=None, **options)]

    assert read_ids(tmp_path / "*/x.txt") == ["a/x.txt:1", "b/x.txt:1"]
    assert read_ids(tmp_path / "*/x.txt", whole_files=True) == ["a/x", "b/x"]
    expected = ["a/x", "a/y.jsonl:1", "b/x.md", "b/x.txt", "b/y.jsonl:1"]
    assert read_ids(tmp_path) == read_ids([tmp_path / "a", tmp_path / "b"]) == expected


@pytest.mark.parametrize(
    ("input_format", "header", "template"),
    [
        ("text", "", "{}\n"),
        ("jsonl", "", '{{"body": "{}"}}\n'),
        ("csv", "form,body\n", '10-K,"{}"\n'),
        ("tsv", "text\n", "{}\n"),
        ("conll", "", "{} O\n\n"),
    ],
)
def test_a_pipe_is_read_without_waiting_for_more_input(monkeypatch, input_format, header, template):
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(read_descriptor, False)  # Reading ahead then fails instead of hanging.
    with open(read_descriptor) as source, open(write_descriptor, "w") as sink:
        monkeypatch.setattr(sys, "stdin", source)
        documents = stream_documents("-", files.ReadOptions(input_format, annotation=None))
        sink.write(header)
        for word in ("Oslo", "Bergen", "Tromso"):
            print(template.format(word), end="", file=sink, flush=True)
            assert next(documents).text == word
        documents.close()
