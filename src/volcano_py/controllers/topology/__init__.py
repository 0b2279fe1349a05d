"""Reports on HyperNodes, judges them at admission, and discovers them."""
