"""The scheduling queue: which waiting gangs are worth another try, and when."""
