"""The same job in other tools, each run as `python -m benchmarks.peers.TOOL train|classify`."""
