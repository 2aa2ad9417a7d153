"""The parser of Terraform's console output and its `-json` stream.

recognizer    parses lines into events, with `patterns`, `json_stream`, `plan_blocks`, `error_blocks`, `command_lines`
run_splitter  assigns each event to a run, by the rules in `boundaries`
run           collects the events of one run
builder       derives the observation, with `changes`

Console output among TF_LOG lines goes through the same recognizer, and its events are added to the logged run.
"""
