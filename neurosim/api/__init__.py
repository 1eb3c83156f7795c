"""One function per command. Each validates its arguments, computes, and writes files."""
