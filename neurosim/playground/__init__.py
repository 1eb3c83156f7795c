"""The local web page: a server, and the state and frames of its three views."""
