"""`trust`: the keys that the hosts show, for the operator to check and save."""

import click

from headrace.errors import Stop
from headrace.runtime.lifecycle import Process
from headrace_harvester.settings import SourceSettings
from headrace_harvester.sftp.login import HostAway, Refused, offered_key


async def print_host_keys(settings: SourceSettings, process: Process) -> None:
    """The output is a known_hosts file. A jump host gets no credentials before it is trusted."""
    jumps = {host.ssh.ssh_jump: host for host in settings.hosts if host.ssh.ssh_jump}
    wanted = [(host, True) for host in jumps.values()] + [(host, False) for host in settings.hosts]
    printed: set[str] = process.shared(print_host_keys, set)  # by the routes before this one
    failures = []
    for host, of_jump in wanted:
        try:
            line, fingerprint = await offered_key(host, settings.ssh_timeout, of_jump=of_jump)
            if line not in printed:
                click.echo(f"# {fingerprint}\n{line}")
            printed.add(line)
        except Refused as error:
            failures.append(f"{host.name} lies behind a jump host: {error}, and run it again")
        except HostAway as error:
            failures.append(str(error))
    if settings is process.covered[-1]:
        advice = "Compare each fingerprint with `ssh-keygen -l` on its host before you save it."
        click.echo(advice, err=True)
    if failures:
        raise Stop("\n".join(failures))
