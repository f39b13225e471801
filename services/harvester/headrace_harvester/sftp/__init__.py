"""The SFTP hosts. Nothing outside this package imports asyncssh, and nothing in it writes."""
