"""The plugin `autoscaling`: has nodes bought for whole gangs, and keeps them for those gangs."""
