"""The hashes that identify a run in a text file. Archives store them, so their input must never change.

fingerprints        the hash chain, and the run id that is derived from it
tf_log              which TF_LOG messages are hashed, as fingerprints and as checkpoints
console             which console lines are hashed
frozen_redaction    removes credentials before hashing, with the patterns in `frozen_patterns`

This package imports neither the readers nor `rungraph_ingest.redaction`, so that their patterns are free to change.
"""
