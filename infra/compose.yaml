# The whole stack on one machine: see docs/containers.md. Keys come from the environment, and have no defaults.
name: dissensus

x-hardened: &hardened
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  logging:
    driver: local  # It rotates its files.

x-dissensus: &dissensus
  <<: *hardened
  image: dissensus:0.1.0
  pull_policy: never  # The image is built here. An image of this name in a registry is untrusted.
  tmpfs: ["/home/dissensus:mode=1777"]
  volumes: [/tmp]  # On disk: archives are unpacked there.

x-store: &store
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: ${DISSENSUS_S3_KEY:?see docs/containers.md}
  AWS_SECRET_ACCESS_KEY: ${DISSENSUS_S3_SECRET:?see docs/containers.md}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-dask-worker: &dask-worker
  <<: *dissensus
  environment:
    <<: *store
    DASK_SCHEDULER_ADDRESS: tcp://dask-scheduler:8786
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
    MKL_NUM_THREADS: "1"
    NUMBA_NUM_THREADS: "1"
    POLARS_MAX_THREADS: "1"
  networks: [dask]
  depends_on:
    dask-scheduler: {condition: service_healthy}

x-healthcheck: &healthcheck
  interval: 30s
  start_period: 3m

services:
  postgres:
    <<: *hardened
    image: postgres:17.11-bookworm
    user: postgres
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${DISSENSUS_DATABASE_PASSWORD:?see docs/containers.md}
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      <<: *healthcheck
      # Over TCP: while it creates the database, the server already accepts connections on its Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]

  prefect-server:
    <<: *dissensus
    build:  # For every service that uses this image.
      context: ..
      dockerfile: infra/Dockerfile
      target: dissensus
    command: prefect server start --host 0.0.0.0 --port 4200 --analytics-off
    environment:
      PREFECT_SERVER_API_AUTH_STRING: dissensus:${DISSENSUS_PREFECT_PASSWORD:?see docs/containers.md}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${DISSENSUS_DATABASE_PASSWORD:?see docs/containers.md}
    ports: ["127.0.0.1:4200:4200"]
    networks: [database, prefect]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, &http-get "import sys, urllib.request as r; r.urlopen(sys.argv[1])", "http://127.0.0.1:4200/api/health"]

  prefect-worker:
    <<: *dissensus
    command: prefect worker start --pool dissensus --type process --install-policy never --with-healthcheck
    environment:
      <<: *store
      PREFECT_API_URL: http://prefect-server:4200/api
      PREFECT_API_AUTH_STRING: dissensus:${DISSENSUS_PREFECT_PASSWORD:?see docs/containers.md}
      PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
      PREFECT_WORKER_WEBSERVER_PORT: "8080"
      DISSENSUS_OUT: s3://dissensus/results
      DISSENSUS_CLUSTER: tcp://dask-scheduler:8786
    volumes:
      - /tmp
      - type: bind
        source: ${DISSENSUS_INPUT:?the absolute path of the directory with your speeches and votes}
        target: /input
        read_only: true
    networks: [prefect, dask]
    depends_on:
      prefect-server: {condition: service_healthy}
      minio: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *http-get, "http://127.0.0.1:8080/health"]

  # The scheduler executes arbitrary code from its clients, so it publishes no port.
  dask-scheduler:
    <<: *dissensus
    command: dask scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
    networks: [dask]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *http-get, "http://127.0.0.1:8787/health"]

  # No memory limit: Dask would pause a worker near it, and with no data to spill, never resume it.
  dask-worker:
    <<: *dask-worker
    command: dask worker --nworkers ${DISSENSUS_WORKERS:-2} --nthreads 1 --memory-limit 0 --no-dashboard

  dask-stan:
    <<: *dask-worker
    command: dask worker --nthreads ${DISSENSUS_STAN_THREADS:-2} --resources stan=1 --memory-limit 0 --no-dashboard

  minio:
    <<: *hardened
    image: dissensus-minio:2025.01.20
    pull_policy: never
    build:
      context: ..
      dockerfile: infra/Dockerfile
      target: minio
    command: minio server /srv/minio --address :9000 --certs-dir /tmp/certs
    environment:
      MINIO_ROOT_USER: ${DISSENSUS_S3_KEY:?see docs/containers.md}
      MINIO_ROOT_PASSWORD: ${DISSENSUS_S3_SECRET:?see docs/containers.md}
    tmpfs: ["/tmp:mode=1777"]
    volumes: ["minio:/srv/minio"]
    ports: ["127.0.0.1:9000:9000"]
    networks: [dask, store]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *http-get, "http://127.0.0.1:9000/minio/health/cluster"]

# An internal network has no route to or from other machines. Publishing a port needs one that is not internal.
networks:
  database: {internal: true}
  dask: {internal: true}
  prefect: {}
  store: {}

volumes:
  postgres: {}
  minio: {}
