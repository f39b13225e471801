"""Gets the Java servers by their Maven coordinates into the cache folder, once."""

import os
import ssl
import subprocess
import tempfile
import warnings
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from headrace_sandbox.packages import NotDownloaded, cache_folder, cached, installed

_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
_DOWNLOAD_ERRORS = ("Could not transfer", "Could not find artifact", "could not be resolved")
_STORE_PASSWORD = "public"  # Java reads no store without one


def unpacked(coordinates: str) -> Path:
    """The folder inside the archive `group:artifact:version:type[:classifier]`."""

    def unpack(folder: Path) -> None:
        # No --strict-checksums, since Elasticsearch's archive comes with no checksum.
        _mvn(coordinates, "unpack", f"-Dartifact={coordinates}", f"-DoutputDirectory={folder}")

    [home] = (path for path in cached(_name(coordinates), unpack).iterdir() if path.is_dir())
    return home


def class_path(*libraries: str) -> str:
    """The jars of each `group:artifact:version`, and of all that those need."""

    def copy(folder: Path) -> None:
        options = "--strict-checksums", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"
        _mvn(libraries[0], "copy-dependencies", *options, libraries=libraries)

    return f"{cached('-'.join(map(_name, libraries)), copy)}/*"


def _name(coordinates: str) -> str:
    return "-".join(coordinates.split(":")[1:3])


def _mvn(wanted: str, goal: str, *options: str, libraries: tuple[str, ...] = ()) -> None:
    java = installed("java")
    with tempfile.TemporaryDirectory() as name:
        project = Path(name)
        (project / "pom.xml").write_text(_pom(libraries))
        jvm_options = ["-XX:TieredStopAtLevel=1", *_system_trust(project)]
        done = subprocess.run(
            [
                java / "bin/mvn",
                *("--batch-mode", "--quiet", "--update-snapshots"),  # the last forgets old failures
                f"-Dmaven.repo.local={cache_folder() / 'maven'}",
                f"{_PLUGIN}:{goal}",
                *options,
            ],
            cwd=project,
            env=os.environ
            | {
                "JAVA_HOME": str(java / "lib/jvm"),
                "MAVEN_OPTS": " ".join([*jvm_options, os.environ.get("MAVEN_OPTS", "")]),
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        for line in done.stdout.splitlines():
            if any(words in line for words in _DOWNLOAD_ERRORS):
                raise NotDownloaded(wanted, line.removeprefix("[ERROR]"))
        raise RuntimeError(f"Maven failed on {wanted}:\n{done.stdout}{done.stderr}")


def _pom(libraries: tuple[str, ...]) -> str:
    names = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    needs = (f"<dependency>{names.format(*each.split(':'))}</dependency>" for each in libraries)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{names.format('headrace', 'sandbox', 0)}"
        f"<dependencies>{''.join(needs)}</dependencies></project>"
    )


def _system_trust(folder: Path) -> list[str]:
    """conda-forge's JDK has its own list of authorities, which lacks any that a site has added."""
    trusted = ssl.create_default_context().get_ca_certs(binary_form=True)
    with warnings.catch_warnings(action="ignore"):  # some old roots have a serial number of 0
        authorities = [
            pkcs12.PKCS12Certificate(x509.load_der_x509_certificate(each), str(number).encode())
            for number, each in enumerate(trusted)
        ]
    if not authorities:
        return []
    store = folder / "authorities.p12"
    encryption = BestAvailableEncryption(_STORE_PASSWORD.encode())
    store.write_bytes(pkcs12.serialize_java_truststore(authorities, encryption))
    return [
        f"-Djavax.net.ssl.trustStore={store}",
        f"-Djavax.net.ssl.trustStorePassword={_STORE_PASSWORD}",
    ]
