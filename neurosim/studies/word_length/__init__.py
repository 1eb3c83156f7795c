"""The search for the narrowest fixed-point formats."""
