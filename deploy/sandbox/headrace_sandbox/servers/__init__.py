"""Real servers on loopback. `with Postgres() as server:` starts one and clears it away."""

from headrace_sandbox.servers.artemis import Artemis
from headrace_sandbox.servers.base import Server
from headrace_sandbox.servers.broker import Broker
from headrace_sandbox.servers.couchdb import CouchDB
from headrace_sandbox.servers.elasticsearch import Elasticsearch
from headrace_sandbox.servers.haproxy import HAProxy
from headrace_sandbox.servers.hivemq import HiveMQ
from headrace_sandbox.servers.mina import Mina
from headrace_sandbox.servers.mosquitto import Mosquitto
from headrace_sandbox.servers.mysql import MySQL
from headrace_sandbox.servers.opensearch import OpenSearch
from headrace_sandbox.servers.postgres import Postgres
from headrace_sandbox.servers.prometheus import Prometheus
from headrace_sandbox.servers.rabbitmq import RabbitMQ
from headrace_sandbox.servers.rclone import Rclone
from headrace_sandbox.servers.sftp import SftpServer
from headrace_sandbox.servers.sshd import Sshd
from headrace_sandbox.servers.web import Apache, Nginx

__all__ = [
    "Apache",
    "Artemis",
    "Broker",
    "CouchDB",
    "Elasticsearch",
    "HAProxy",
    "HiveMQ",
    "Mina",
    "Mosquitto",
    "MySQL",
    "Nginx",
    "OpenSearch",
    "Postgres",
    "Prometheus",
    "RabbitMQ",
    "Rclone",
    "Server",
    "SftpServer",
    "Sshd",
]
