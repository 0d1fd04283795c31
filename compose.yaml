# The controller in a container, for a machine with nothing but Docker: see docs/guides/compose.md.
# Settings go in a file named .env, beside this one.
name: berth

services:
  mcp:
    image: berth-controller
    pull_policy: never
    build:
      context: .
      dockerfile: Dockerfile.controller
    restart: unless-stopped
    # As long as `berth stop` waits: it removes its spares, and hands over the sandbox's last files.
    stop_grace_period: 30s
    # On Linux ./berth sets these two, so that exported files belong to whoever ran it.
    user: ${BERTH_USER:-0:0}
    group_add: ["${BERTH_DOCKER_GROUP:-0}"]
    env_file:
      - path: .env
        required: false
    environment:
      DOCKER_HOST: unix:///var/run/docker.sock
      # What Docker publishes arrives on the container's own interface, not on its loopback.
      BERTH_HOST: 0.0.0.0
      BERTH_PUBLISHED_ON: ${BERTH_PUBLISHED_ON:-127.0.0.1}
      BERTH_PORT: ${BERTH_PORT:-18788}
      BERTH_PORT_RANGE: ${BERTH_PORT_RANGE:-18800-18819}
      BERTH_COMPOSE_PROJECT: ${COMPOSE_PROJECT_NAME}
      BERTH_DATA_DIR: /berth/data
      BERTH_STORAGE: volume
      HOST_DATA_DIR: ""
      BERTH_INPUT_DIR: /input
      BERTH_OUTPUT_DIR: /output
      HOST_INPUT_DIR: ${BERTH_INPUT_DIR:-${USERPROFILE:-${HOME:-~}}/Berth/input}
      HOST_OUTPUT_DIR: ${BERTH_OUTPUT_DIR:-${USERPROFILE:-${HOME:-~}}/Berth/output}
    ports:
      - ${BERTH_PUBLISHED_ON:-127.0.0.1}:${BERTH_PORT:-18788}:${BERTH_PORT:-18788}
      - ${BERTH_PUBLISHED_ON:-127.0.0.1}:${BERTH_PORT_RANGE:-18800-18819}:${BERTH_PORT_RANGE:-18800-18819}
    volumes:
      - ${BERTH_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - data:/berth
      - type: bind
        source: ${BERTH_INPUT_DIR:-~/Berth/input}
        target: /input
        read_only: true
        bind: { create_host_path: true }
      - type: bind
        source: ${BERTH_OUTPUT_DIR:-~/Berth/output}
        target: /output
        bind: { create_host_path: true }

  # Only built, never run from here: the controller makes a container of it for each workspace.
  workstation:
    image: berth-workstation
    pull_policy: never
    build:
      context: .
      dockerfile: Dockerfile.workstation
    network_mode: none
    deploy:
      replicas: 0

volumes:
  data:
