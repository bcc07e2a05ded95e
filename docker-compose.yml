# docs/deployment.md says which variables to set in .env.
name: qcportal

x-service: &service
  restart: unless-stopped
  logging:
    driver: local  # this driver rotates the log files

x-site: &site
  <<: *service
  build:
    context: .
    args: [PIP_EXTRA_INDEX_URL]
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    DATABASE_URL: postgresql://qcportal@database/qcportal
    PGPASSWORD: ${DATABASE_PASSWORD:?set it in .env}
    BROKER_URL: redis://:${BROKER_PASSWORD:?set it in .env}@broker/0
    QCPORTAL_SECRET_KEY: ${QCPORTAL_SECRET_KEY:?set it in .env}
    QCPORTAL_INBOX: /inbox
    QCPORTAL_URL:
    QCPORTAL_HOSTS:
    QCPORTAL_PROXIES:
    QCPORTAL_API_RATE:
    QCPORTAL_MAIL_URL:
    QCPORTAL_MAIL_FROM:
    QCPORTAL_MAP_TILES:
    QCPORTAL_MAP_ATTRIBUTION:
  volumes:
    - ${INBOX:-inbox}:/inbox:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    broker: {condition: service_healthy}

x-check: &check
  interval: 60s
  timeout: 30s
  start_period: 120s

services:
  database:
    <<: *service
    image: postgis/postgis:18-3.6
    user: postgres
    command:
      - postgres
      - --max_wal_size=2GB
      - --jit=off
      - --client_connection_check_interval=2s
      - --log_checkpoints=off
      - --log_min_error_statement=panic
      - --log_error_verbosity=terse
    environment:
      POSTGRES_USER: qcportal
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql
    shm_size: 256mb
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, because a temporary server listens on the Unix socket during initialisation.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=qcportal]
      interval: 5s
      start_period: 120s

  broker:
    <<: *service
    image: valkey/valkey:9
    user: valkey
    # No persistence: lost tasks are recovered from the database.
    command: [valkey-server, --save, "", --loglevel, warning, --requirepass, "${BROKER_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${BROKER_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, valkey-cli, -e, ping]
      interval: 5s

  migrate:
    <<: *site
    command: [qcportal, manage, migrate, --no-input]
    restart: "no"
    depends_on:
      database: {condition: service_healthy}

  web:
    <<: *site
    command: [qcportal, service, web, --host, 0.0.0.0]
    ports:
      - ${PUBLISH:-127.0.0.1:8000}:8000
    volumes:
      - ${INBOX:-inbox}:/inbox:ro
      - backups:/backups
    healthcheck:
      <<: *check
      test: [CMD, qcportal, service, web, --check]

  worker:
    <<: *site
    command: [qcportal, service, worker]
    healthcheck:
      <<: *check
      test: [CMD, qcportal, service, worker, --check]

  live:
    <<: *site
    command: [qcportal, service, live]
    healthcheck:
      <<: *check
      test: [CMD, qcportal, service, live, --check]

  beat:
    <<: *site
    command: [qcportal, service, beat]
    healthcheck:
      <<: *check
      test: [CMD, qcportal, service, beat, --check]

volumes:
  database:
  backups:
  inbox:
