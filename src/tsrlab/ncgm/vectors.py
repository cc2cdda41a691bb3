"""word2vec vectors for the tokens: trained on tables' words, or taken from a user's file."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsrlab.errors import InputError
from tsrlab.ncgm.tokens import KINDS, Token, tokenize

Corpus = Callable[[], Iterable[Sequence[str]]]
"""Each call streams the texts of the words of one table after another."""

MIN_TABLES = 5  # so that no token stands for one customer's or one article's table
TOKEN_BUDGET, MAX_EPOCHS = 1_000_000, 5


def token_vectors(corpus: Corpus, most: int, size: int, file: str | None) -> dict[str, NDArray[np.float32]]:
    """At most `most` vectors [size], of unit mean square."""
    from gensim.models import Word2Vec

    counts, tokens = _count(corpus)
    if not tokens:
        raise InputError(
            "The training tables have no words, and NCGM needs them. Add <name>_words.json files."
        )
    tables: Counter[str] = Counter()
    for (exact, ending, _), count in counts.items():
        tables[exact if count >= MIN_TABLES else ending] += count
    common = [name for name, count in tables.most_common() if count >= MIN_TABLES]
    known = set(common[: most - len(KINDS)])
    names = {token: next((name for name in token if name in known), token[2]) for token in counts}

    if file:
        vectors = _from_file(file, size, names)
    else:
        epochs = max(1, min(MAX_EPOCHS, TOKEN_BUDGET // tokens))
        # One worker, so that every run and every rank gets the same vectors.
        model = Word2Vec(_Sentences(corpus, names), vector_size=size, min_count=1, epochs=epochs, workers=1)
        vectors = {name: model.wv[name] for name in model.wv.index_to_key}
    # A kind that no training token needed stands for the mean of its members, or else for any word.
    for kind in sorted(set(KINDS) - vectors.keys()):
        members = [vectors[names[token]] for token in counts if token[2] == kind]
        vectors[kind] = np.mean(members or list(vectors.values()), axis=0)
    mean = np.mean(list(vectors.values()), axis=0)
    return {name: (vector - mean) / ((vector - mean).std() + 1e-9) for name, vector in vectors.items()}


def _count(corpus: Corpus) -> tuple[Counter[Token], int]:
    """The number of tables that hold each token, and the number of tokens in all."""
    counts: Counter[Token] = Counter()
    total = 0
    for texts in corpus():
        tokens = [token for text in texts for token in tokenize(text)]
        counts.update(dict.fromkeys(tokens).keys())
        total += len(tokens)
    return counts, total


class _Sentences:
    def __init__(self, corpus: Corpus, names: dict[Token, str]) -> None:
        self.corpus, self.names = corpus, names

    def __iter__(self) -> Iterator[list[str]]:
        return ([self.names[token] for text in texts for token in tokenize(text)] for texts in self.corpus())


def _from_file(file: str, size: int, names: dict[Token, str]) -> dict[str, Any]:
    """A name that the file lacks gets the mean of the words that it stands for, or else a seeded vector."""
    from gensim.models import KeyedVectors

    try:
        # Resolved, since gensim would fetch what looks like a URL.
        theirs = KeyedVectors.load_word2vec_format(Path(file).resolve(), binary=file.endswith(".bin"))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{file}: not readable as word2vec vectors ({error}). Give word2vec's text format, or its .bin."
        ) from error
    if theirs.vector_size != size:
        raise InputError(
            f"{file}: its vectors are not {size} wide. Add --model.vector_size {theirs.vector_size}."
        )
    members: dict[str, list[str]] = {}
    for (exact, *_), name in names.items():
        members.setdefault(name, []).extend([exact] * (exact in theirs))
    random, spread = np.random.default_rng(0), theirs.vectors[:1000].std()
    return {
        name: theirs[words].mean(0) if words else random.normal(0, spread, size).astype(np.float32)
        for name, words in members.items()
    }
