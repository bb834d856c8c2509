import pytest

from loaderlens.settings import Settings
from loaderlens.sources.data.formats import read


@pytest.fixture
def reading(tmp_path):
    """reading(name, content, **settings) writes a file and reads it in this process."""

    def write_and_read(name, content=None, **settings):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, Settings.parse(settings))

    return write_and_read


@pytest.fixture
def samples(reading):
    """The samples of a file as plain values, with the words in place of their IDs."""

    def plain_samples(*arguments, **settings):
        dataset = reading(*arguments, **settings).dataset
        rows = [
            {name: value.tolist() if hasattr(value, "tolist") else value for name, value in sample.items()}
            for sample in map(dataset.__getitem__, range(len(dataset)))
        ]
        for row in rows if dataset.vocabulary else ():
            row["tokens"] = [dataset.vocabulary[token] for token in row["tokens"]]
        return rows

    return plain_samples
