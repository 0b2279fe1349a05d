"""The network as a tree of HyperNodes, with the free room under each."""
