# docker compose up                     everything, with a dashboard at http://127.0.0.1:3000
# docker compose up writer              one daemon and its back ends, with no sample traffic
# docker compose up --no-deps writer    one daemon alone, against the servers named in .env
#
# Under SELinux a container may read a mounted file only if it is labelled for that, hence each `z`.
name: headrace

x-server: &server
  restart: unless-stopped
  stop_grace_period: 40s # longer than the daemons' SHUTDOWN_TIMEOUT
  logging:
    driver: local # rotates, unlike the default

x-confined: &confined
  <<: *server
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-daemon: &daemon
  <<: *confined
  extra_hosts: ["host.docker.internal:host-gateway"]

# A daemon's ROUTES_FILE is a path on this machine. That file is mounted, and the daemon's variable
# is set to the path of the mount.
x-routes: &routes
  type: bind
  target: /etc/headrace/routes.toml
  read_only: true
  bind: {create_host_path: false} # or else a mistyped path is created, as a folder

# Compose ignores `z` on a mount that may not create its path, so a second mount sets the label.
x-routes-label: &routes-label
  <<: *routes
  target: /etc/headrace/labelled.toml
  bind: {create_host_path: true, selinux: z}

x-sample: &sample
  <<: *confined
  build: {context: ., dockerfile: deploy/Dockerfile, target: samples}
  mem_limit: 48m

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 5m

x-sftp: &sftp
  <<: *sample
  entrypoint: [/usr/sbin/sshd, -D, -e, -f, /samples/sshd_config]
  depends_on:
    ssh-keys: {condition: service_completed_successfully}
  healthcheck:
    <<: *health
    test: [CMD, bash, -c, "head -1 </dev/tcp/127.0.0.1/2222 | grep SSH"]

services:
  # A daemon gets all of its sample settings or none. Naming any of its servers, or a routes file,
  # changes the first env_file's path to one that doesn't exist. The second env_file lists the
  # variables that pass through.
  writer:
    <<: *daemon
    build: {context: ., dockerfile: deploy/Dockerfile, target: writer}
    env_file:
      - path: "deploy/compose/writer.sample.env\
          ${WRITER_MQTT_URL:+.off}${WRITER_MQTT_URL_FILE:+.off}\
          ${WRITER_DB_URL:+.off}${WRITER_DB_URL_FILE:+.off}\
          ${WRITER_ROUTES:+.off}${WRITER_ROUTES_FILE:+.off}"
        required: false
      - deploy/compose/writer.names.env
    environment: {WRITER_ROUTES_FILE: "${WRITER_ROUTES_FILE:+/etc/headrace/routes.toml}"}
    volumes:
      - spool:/var/lib/headrace
      - {<<: *routes, source: "${WRITER_ROUTES_FILE:-deploy/compose/no-routes.toml}"}
      - {<<: *routes-label, source: "${WRITER_ROUTES_FILE:-deploy/compose/no-routes.toml}"}
    ports: ["127.0.0.1:9471:9471"]
    mem_limit: 384m
    depends_on:
      mosquitto: {condition: service_healthy}
      cratedb: {condition: service_healthy}

  harvester:
    <<: *daemon
    build: {context: ., dockerfile: deploy/Dockerfile, target: harvester}
    env_file:
      - path: "deploy/compose/harvester.sample.env\
          ${HARVESTER_SOURCES:+.off}${HARVESTER_SOURCES_FILE:+.off}\
          ${HARVESTER_DB_URL:+.off}${HARVESTER_DB_URL_FILE:+.off}\
          ${HARVESTER_SSH_JUMP:+.off}${HARVESTER_SSH_JUMP_FILE:+.off}\
          ${HARVESTER_ROUTES:+.off}${HARVESTER_ROUTES_FILE:+.off}"
        required: false
      - deploy/compose/harvester.names.env
    environment: {HARVESTER_ROUTES_FILE: "${HARVESTER_ROUTES_FILE:+/etc/headrace/routes.toml}"}
    volumes:
      - client-key:/keys/client:ro
      - {<<: *routes, source: "${HARVESTER_ROUTES_FILE:-deploy/compose/no-routes.toml}"}
      - {<<: *routes-label, source: "${HARVESTER_ROUTES_FILE:-deploy/compose/no-routes.toml}"}
    ports: ["127.0.0.1:9472:9472"]
    mem_limit: 640m
    depends_on:
      sftp-a: {condition: service_healthy}
      sftp-b: {condition: service_healthy}
      cratedb: {condition: service_healthy}

  enricher:
    <<: *daemon
    build: {context: ., dockerfile: deploy/Dockerfile, target: enricher}
    env_file:
      - path: "deploy/compose/enricher.sample.env\
          ${ENRICHER_ES_URL:+.off}${ENRICHER_ES_URL_FILE:+.off}\
          ${ENRICHER_COUCH_URL:+.off}${ENRICHER_COUCH_URL_FILE:+.off}\
          ${ENRICHER_ROUTES:+.off}${ENRICHER_ROUTES_FILE:+.off}"
        required: false
      - deploy/compose/enricher.names.env
    environment: {ENRICHER_ROUTES_FILE: "${ENRICHER_ROUTES_FILE:+/etc/headrace/routes.toml}"}
    volumes:
      - {<<: *routes, source: "${ENRICHER_ROUTES_FILE:-deploy/compose/no-routes.toml}"}
      - {<<: *routes-label, source: "${ENRICHER_ROUTES_FILE:-deploy/compose/no-routes.toml}"}
    ports: ["127.0.0.1:9473:9473"]
    mem_limit: 384m
    depends_on:
      company-stores: {condition: service_completed_successfully}

  # Back ends

  mosquitto:
    <<: *server
    image: eclipse-mosquitto:2.0.22
    # Outside /mosquitto, all of which the entry point tries to chown.
    command: [mosquitto, -c, /etc/headrace/compose.conf]
    volumes:
      - ./deploy/compose/mosquitto.conf:/etc/headrace/compose.conf:ro,z
      - ./deploy/mosquitto:/etc/headrace/mosquitto:ro,z
      - mosquitto:/mosquitto/data
    ports: ["127.0.0.1:${MOSQUITTO_PORT:-1883}:1883"]
    mem_limit: 640m # its queues are in memory
    healthcheck:
      <<: *health
      test: [CMD, mosquitto_sub, -h, 127.0.0.1, -t, health, -E]

  cratedb:
    <<: *server
    image: crate:6.4.3 # needs an ARM64 or x86-64-v3 (AVX2) processor
    command:
      - crate
      - -Cdiscovery.type=single-node
      - -Cudc.enabled=false
      # The usual limits are percentages, which block writes on a laptop with many GB free.
      - -Ccluster.routing.allocation.disk.watermark.low=3gb
      - -Ccluster.routing.allocation.disk.watermark.high=2gb
      - -Ccluster.routing.allocation.disk.watermark.flood_stage=1gb
    environment:
      CRATE_HEAP_SIZE: 512m
    volumes: ["cratedb:/data"]
    ports: ["127.0.0.1:${CRATEDB_PORT:-4200}:4200"]
    mem_limit: 1088m
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:4200/"]

  ssh-keys:
    <<: *sample
    entrypoint: [sh, /samples/make-keys.sh, /keys]
    volumes: ["client-key:/keys/client", "host-keys:/keys/hosts"]
    restart: "no"

  sftp-a:
    <<: *sftp
    command: [-h, /keys/hosts/sftp-a]
    volumes: ["host-keys:/keys/hosts:ro", "logs-a:/logs"]

  sftp-b:
    <<: *sftp
    command: [-h, /keys/hosts/sftp-b]
    volumes: ["host-keys:/keys/hosts:ro", "logs-b:/logs"]

  elasticsearch:
    <<: *server
    image: elasticsearch:9.5.2
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      xpack.ml.enabled: "false"
      ingest.geoip.downloader.enabled: "false"
      cluster.routing.allocation.disk.watermark.low: 3gb
      cluster.routing.allocation.disk.watermark.high: 2gb
      cluster.routing.allocation.disk.watermark.flood_stage: 1gb
      ES_JAVA_OPTS: -Xms512m -Xmx512m
    volumes: ["elasticsearch:/usr/share/elasticsearch/data"]
    ports: ["127.0.0.1:${ELASTICSEARCH_PORT:-9200}:9200"]
    mem_limit: 1344m
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]

  couchdb:
    <<: *server
    image: couchdb:3.5.2
    # single_node creates the system databases. The file is written, not mounted, because the entry
    # point exits in silence when it cannot chown one.
    command:
      - sh
      - -c
      - |
        printf '[couchdb]\nsingle_node = true\n[log]\nlevel = warning\n' >/opt/couchdb/etc/local.d/10-sample.ini
        exec /docker-entrypoint.sh couchdb
    environment:
      COUCHDB_USER: admin
      COUCHDB_PASSWORD: sample-only
      # Erlang sizes a table by the limit on open files, which some engines set to a billion.
      ERL_MAX_PORTS: "65536"
    volumes:
      - couchdb:/opt/couchdb/data
      - ./deploy/healthcheck.sh:/healthcheck.sh:ro,z
    ports: ["127.0.0.1:${COUCHDB_PORT:-5984}:5984"]
    mem_limit: 320m
    healthcheck:
      <<: *health
      test: [CMD, bash, /healthcheck.sh, "5984", /_up]

  company-stores: # creates the empty database and index
    <<: *sample
    command:
      - companies
      - --couch-url=http://admin:sample-only@couchdb:5984
      - --es-url=http://elasticsearch:9200
      - --count=0
    restart: "no"
    depends_on:
      couchdb: {condition: service_healthy}
      elasticsearch: {condition: service_healthy}

  # Sample traffic. Its addresses are fixed, so that no setting can send it to a real server.

  boxes:
    <<: *sample
    command: [boxes, "--mqtt-url=mqtt://mosquitto:1883"]
    depends_on:
      mosquitto: {condition: service_healthy}

  logs-a:
    <<: *sample
    command: [logs, --folder=/logs, --rate=10, --seed=1]
    volumes: ["logs-a:/logs"]

  logs-b:
    <<: *sample
    command: [logs, --folder=/logs, --rate=10, --seed=2]
    volumes: ["logs-b:/logs"]

  companies:
    <<: *sample
    command:
      - companies
      - --couch-url=http://admin:sample-only@couchdb:5984
      - --es-url=http://elasticsearch:9200
      - --rate=2
      - --mode=${ENRICHER_MODE:-sweep}
    depends_on:
      company-stores: {condition: service_completed_successfully}

  # Monitoring

  prometheus:
    <<: *server
    image: prom/prometheus:v3.13.2
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro,z
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    mem_limit: 192m
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *server
    image: grafana/grafana:13.1.5 # earlier releases of 13 leak memory in their gzip
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/headrace/dashboards/headrace.json
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true" # downloads at each start that the dashboard doesn't need
      GOMEMLIMIT: 512MiB
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/headrace.yml:ro,z
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/headrace.yml:ro,z
      - ./deploy/grafana/dashboards:/etc/headrace/dashboards:ro,z
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    mem_limit: 768m
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]

volumes:
  spool: # acknowledged messages that are not in the database yet
  mosquitto:
  cratedb:
  client-key:
  host-keys:
  logs-a:
  logs-b:
  elasticsearch:
  couchdb:
  prometheus:
  grafana:
