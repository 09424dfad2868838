# A Temporal server and its workers, on one machine. See docs/guides/fleet.md.
services:
  temporal:
    image: ${TEMPORAL_IMAGE:-temporalio/temporal}
    command: server start-dev --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
    # It has no authentication, and whoever reaches it can spend the workers' keys.
    ports:
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
      - 127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8233
    volumes:
      - temporal:/home/temporal
    healthcheck:
      test: temporal workflow count
      interval: 5s
      retries: 20
    restart: unless-stopped

  worker:
    build:
      context: ../..
      dockerfile: examples/fleet/Dockerfile
      args:
        BASE_IMAGE: ${WORKER_BASE_IMAGE:-python:3.12-bookworm}
    depends_on:
      temporal:
        condition: service_healthy
    # Each is passed on only if it is set where you run Compose.
    environment:
      - ANTHROPIC_API_KEY
      - OPENAI_API_KEY
      - GEMINI_API_KEY
      - GITHUB_TOKEN
    volumes:
      # Each worker needs a home of its own, so this volume has no name.
      - /orchestra
      - ./config.yaml:/orchestra/config.yaml:ro
      # The worker starts sandboxes beside itself. They never get this socket.
      - /var/run/docker.sock:/var/run/docker.sock
    init: true
    stop_grace_period: 1m
    restart: unless-stopped

volumes:
  temporal:
