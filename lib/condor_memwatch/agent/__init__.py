"""All that runs on a node and has effects: the loop, the sampler, and one file an output."""
