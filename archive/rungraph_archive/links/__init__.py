"""Links between stacks: which producer each read resolves to, in which runs, and the edges that it adds."""
