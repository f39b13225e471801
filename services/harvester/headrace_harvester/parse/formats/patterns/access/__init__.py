"""Access logs, by the format in the web server's own configuration."""
