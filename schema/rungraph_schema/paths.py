"""The suffixes of compressed files, which never change what a file's name means."""

COMPRESSION_SUFFIXES = (".gz", ".xz", ".bz2", ".zst")


def strip_compression_suffix(path: str) -> str:
    return path.rpartition(".")[0] if path.endswith(COMPRESSION_SUFFIXES) else path
