"""Taking a policy away: as a graph, or as a dataset of its play."""
