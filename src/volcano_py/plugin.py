"""The public interface for scheduler plugins."""
