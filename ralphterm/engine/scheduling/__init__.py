"""Which task works where and when. One job is the same scheduler with one slot."""
