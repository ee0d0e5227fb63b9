import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import equiclass as eq
from equiclass.tables.parquet import open_parquet
from equiclass.tables.parquet_dictionary import decode_dictionary_page
from equiclass.tables.read_options import ReadOptions

RANDOM_TEXT = np.random.default_rng(0).bytes(400).hex()
LEVELS = ("z" * 300, RANDOM_TEXT, "étage 2", "étage 1", RANDOM_TEXT[:90], "a")


def write_ordered_table(path, **options):
    codes = np.arange(60)[::-1] % len(LEVELS)
    columns = {
        "nested": [{"size": [1], "b": 2}] * 60,
        "Size": pa.DictionaryArray.from_arrays(codes, LEVELS),
        "size": pa.DictionaryArray.from_arrays(codes, LEVELS, ordered=True),
        "number": pa.DictionaryArray.from_arrays(codes, range(6), ordered=True),
    }
    pq.write_table(pa.table(columns), path, row_group_size=25, **options)
    return path


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "brotli", "lz4"])
def test_names_and_level_order_are_read(codec, tmp_path):
    path = write_ordered_table(tmp_path / "a.parquet", compression=codec, write_page_checksum=True)
    scan = open_parquet(path, ReadOptions())
    assert scan.names == ["nested", "Size", "size", "number"]
    assert (scan.max_row_count, scan.orders) == (60, {"size": LEVELS})


def test_file_without_arrow_schema_has_no_order(tmp_path):
    path = write_ordered_table(tmp_path / "a.parquet", store_schema=False)
    assert open_parquet(path, ReadOptions()).orders == {}


def test_ordered_column_is_read_without_pyarrow(tmp_path):
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "from equiclass.tables.prepare import read_table\n"
        "print(read_table(sys.argv[1], ['size']).levels['size'][-1])"
    )
    path = write_ordered_table(tmp_path / "a.parquet")
    assert subprocess.check_output([sys.executable, "-c", script, path]).strip() == b"a"


def test_unsupported_codec_requires_pyarrow(tmp_path, monkeypatch):
    path = write_ordered_table(tmp_path / "a.parquet", compression="brotli")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(eq.InputError, match="BROTLI compression needs `pip install pyarrow`"):
        open_parquet(path, ReadOptions())


@pytest.mark.parametrize("codec", ["SNAPPY", "GZIP", "ZSTD"])
def test_corrupt_dictionary_page_is_rejected(codec):
    with pytest.raises((ValueError, OSError)):
        decode_dictionary_page(bytes([0x15, 4, 0x15, 40, 0x15, 6, 20, 255, 255]), codec)
