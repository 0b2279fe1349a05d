"""What the benchmarks that go through a real API server share."""
