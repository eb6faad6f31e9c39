# docker compose run --rm avian, divides, calibrate, forecast, chain or batch. See docs/containers.md.

x-service: &service
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  volumes:
    - ./data:/work/data:ro
    - ./settings:/work/settings:ro
    - ./out:/work/out
  # Root lasts only until the entry point has become the owner of data/, who then owns the output.
  user: root
  cap_drop: [ALL]
  cap_add: [CHOWN, KILL, SETGID, SETUID]
  security_opt: ["no-new-privileges:true"]

x-variables: &variables
  RUN_AS_OWNER_OF: data

x-step: &step
  <<: *service
  network_mode: none

# A scheduler runs any code that it is sent, so nothing outside the cluster may reach it.
x-cluster: &cluster
  <<: *service
  image: fieldsteps-worker
  networks: [cluster]
  environment:
    <<: *variables
    FIELDSTEPS_THREADS: "1"
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
    MALLOC_TRIM_THRESHOLD_: "268435456"

services:
  avian:
    <<: *step
    image: fieldsteps-avian
    build: {context: ., target: avian}
    environment:
      <<: *variables
      SOURCE_FILE: data/tracks.csv
      CONFIGURATION_FILE: settings/avian.json
      OUTPUT_FILE: out/avian/tracks.csv
      APP_ARTIFACTS_DIR: out/avian
      ERROR_FILE: out/avian/error.txt

  divides:
    <<: *step
    image: fieldsteps-divides
    build: {context: ., target: divides}
    environment:
      <<: *variables
      SOURCE_FILE: data/divides.gpkg
      CONFIGURATION_FILE: settings/divides.json
      OUTPUT_FILE: out/divides/divides.gpkg
      APP_ARTIFACTS_DIR: out/divides
      ERROR_FILE: out/divides/error.txt

  calibrate:
    <<: *step
    image: fieldsteps-calibrate
    build: {context: ., target: calibrate}
    environment:
      <<: *variables
      SOURCE_FILE: data/bore.csv
      CONFIGURATION_FILE: settings/calibrate.json
      OUTPUT_FILE: out/calibrate/bore.csv
      APP_ARTIFACTS_DIR: out/calibrate
      ERROR_FILE: out/calibrate/error.txt

  # Runs calibrate and, if that succeeds, forecasts with its model under an ensemble of weather.
  forecast:
    <<: *step
    image: fieldsteps-calibrate
    depends_on:
      calibrate: {condition: service_completed_successfully}
    environment:
      <<: *variables
      SOURCE_FILE: data/weather_ensemble.csv
      CONFIGURATION: '{"model": "out/calibrate/model.json", "trigger_level": 41.4}'
      OUTPUT_FILE: out/forecast/members.csv
      APP_ARTIFACTS_DIR: out/forecast
      ERROR_FILE: out/forecast/error.txt

  # Runs avian and, if that succeeds, clusters its output again more tightly, keeping its IDs.
  chain:
    <<: *step
    image: fieldsteps-avian
    depends_on:
      avian: {condition: service_completed_successfully}
    environment:
      <<: *variables
      SOURCE_FILE: out/avian/tracks.csv
      CONFIGURATION: '{"d": 200, "previous": "out/avian/previous.parquet"}'
      OUTPUT_FILE: out/chain/tracks.csv
      APP_ARTIFACTS_DIR: out/chain
      ERROR_FILE: out/chain/error.txt

  scheduler:
    <<: *cluster
    build: {context: ., target: worker}
    entrypoint: [start, dask, scheduler]
    command: --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0

  worker:
    <<: *cluster
    depends_on: [scheduler]
    deploy:
      replicas: ${WORKERS:-2}
    entrypoint: [start, dask, worker]
    command: >-
      tcp://scheduler:8786 --nworkers 1 --nthreads 1 --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:0

  batch:
    <<: *cluster
    depends_on: [worker]
    entrypoint: [start, fieldsteps, batch, --scheduler, "tcp://scheduler:8786"]
    command: settings/jobs.json

networks:
  cluster:
    internal: true
    driver_opts:
      # Without an address on the network, the host's other users cannot reach it either.
      com.docker.network.bridge.inhibit_ipv4: "true"
