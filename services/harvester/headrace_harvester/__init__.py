"""Log files on SFTP servers to SQL rows, each record once."""

PREFIX = "HARVESTER_"
