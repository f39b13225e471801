"""The formats that `PATTERN` describes: `regex`, `grok`, `nginx` and `apache`."""
