"""Number systems. This package does not depend on networks, learning rules or data files."""
