"""`trust`: the keys that the hosts show, for the operator to check and save."""

import click

from headrace.errors import Stop
from headrace_harvester.settings import SourceSettings
from headrace_harvester.sftp.login import HostAway, Refused, offered_key


async def print_host_keys(settings: SourceSettings) -> None:
    """The output is a known_hosts file. A jump host gets no credentials before it is trusted."""
    jumps = {host.ssh.ssh_jump: host for host in settings.hosts if host.ssh.ssh_jump}
    wanted = [(host, True) for host in jumps.values()] + [(host, False) for host in settings.hosts]
    failures = []
    for host, of_jump in wanted:
        try:
            line, fingerprint = await offered_key(host, settings.ssh_timeout, of_jump=of_jump)
            click.echo(f"# {fingerprint}\n{line}")
        except Refused as error:
            failures.append(f"{host.name} lies behind a jump host: {error}, and run it again")
        except HostAway as error:
            failures.append(str(error))
    click.echo(
        "Compare each fingerprint with `ssh-keygen -l` on its host before you save it.", err=True
    )
    if failures:
        raise Stop("\n".join(failures))
