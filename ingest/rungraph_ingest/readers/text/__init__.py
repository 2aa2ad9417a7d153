"""The readers of text: TF_LOG files and console output.

api            `parse_log`, the entry point
demultiplexer  routes each line to the parser of its kind, in the stream of the process that wrote it
keyword_index  has the keywords that select the lines for both parsers
tf_log         parses TF_LOG messages
console        parses console output and the `-json` stream
common         has what both parsers use: events, the apply tracker, the change-status rule and the diagnostics
"""
