"""The code that the plan reader and the state reader share.

document        the JSON text and its type
decoding        lazy decoding of its parts
fingerprint     the hash that identifies it
state_models    the JSON fields of a state
inventory       the resources and outputs of a state, in one representation
reduction       the transitive reduction of recorded dependencies
values          classification of, and search for, attribute values
keys            hashed cloud ids
remote_state    the data sources that read another stack's outputs
remote_outputs  the index from a value to the output that supplied it
output_tracer   the edges from root outputs
document_data   the extracted data, and the observation built from it
memory          a smaller representation of models
"""
