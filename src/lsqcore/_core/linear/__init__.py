"""The linear pipe: table, tile, triangle, solution. See docs/architecture.md."""
