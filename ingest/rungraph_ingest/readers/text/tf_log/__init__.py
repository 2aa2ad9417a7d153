"""The parser of TF_LOG messages.

messages        the pattern of each message
run_splitter    assigns each message to a run; `nesting` handles a run that logs during another
run_parser      passes a run's messages to the `handlers`, which fill its `parse_state`
console_events  adds the console output that is in the same file
builder         derives the observation, with `shape`, `changes` and `state_commands`
"""
