"""One presenter for each query: its help, its columns and its heading."""
