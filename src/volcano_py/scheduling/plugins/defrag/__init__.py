"""The plugin `defrag`: moves pods so that free accelerators lie together."""
