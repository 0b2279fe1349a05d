"""Who is asking, what they may see and do, and which requests are refused outright."""
