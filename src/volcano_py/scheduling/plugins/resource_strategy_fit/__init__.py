"""The plugin `resource-strategy-fit`: packing or spreading, chosen for each resource."""
