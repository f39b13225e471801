"""CrateDB. `dialect` is the door to this folder."""
