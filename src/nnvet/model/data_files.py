"""The names of data files and of their contracts."""

from pathlib import Path

TEXT_SUFFIXES = (".csv", ".tsv")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
PARQUET_SUFFIXES = (".parquet", ".pq")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
# These are read when asked for, but a file that ends so is often no table.
OTHER_TEXT_SUFFIXES = (".txt", ".tab", ".dat")
OTHER_JSON_SUFFIXES = (".json",)

LINE_SUFFIXES = (*TEXT_SUFFIXES, *JSON_LINES_SUFFIXES)
BINARY_SUFFIXES = (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, *HDF5_SUFFIXES, ".npy", ".npz")
SUFFIXES = (
    *(inner + outer for inner in LINE_SUFFIXES for outer in ("", *PACKED_SUFFIXES)),
    *BINARY_SUFFIXES,
)


def contract_beside(file: Path) -> Path | None:
    """`throws.contract.toml` for `throws.csv`, `throws.csv.gz` or `throws/`, if there is one."""
    stem = file.stem
    if file.suffix.lower() in PACKED_SUFFIXES:
        stem = Path(stem).stem
    elif file.is_dir() and file.suffix.lower() not in PARQUET_SUFFIXES:
        stem = file.name
    contract = file.parent / f"{stem}.contract.toml"
    return contract if contract.is_file() else None
