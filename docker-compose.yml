# Runback for a team: see docs/reference/deployment.md. Settings come from .env, for which .env.example is the form.
name: runback

services:
  runback:
    build: .
    image: runback:0.1.0
    pull_policy: build
    command: serve --host 0.0.0.0 ${RUNBACK_FLAGS:-}
    environment:
      RUNBACK_UPSTREAM: ${RUNBACK_UPSTREAM:?set it in .env to your agent's old base URL}
      RUNBACK_TOKEN: ${RUNBACK_TOKEN:?set it in .env to a secret}
      RUNBACK_DB: postgresql://runback@postgres:5432/runback
      # Apart from the URL, the password needs no percent-encoding.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env to a secret}
      # Not the standard name, which a shell may have set to a localhost that is not this container's.
      OTEL_EXPORTER_OTLP_ENDPOINT: ${RUNBACK_COLLECTOR:-http://phoenix:6006}
      OTEL_EXPORTER_OTLP_HEADERS: ${RUNBACK_COLLECTOR_HEADERS:-}
      OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: ${OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT:-false}
    ports:
      - 127.0.0.1:8787:8787
    volumes:
      - runback:/data
    # These set the order of stopping, so that Runback can drain. It forwards calls without either.
    depends_on:
      - postgres
      - phoenix
    # Open calls get 15 minutes to finish. A stop takes only as long as they do.
    stop_grace_period: 17m
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

  ui:
    build: .
    image: runback-ui:0.1.0
    pull_policy: build
    command: ui --host 0.0.0.0 --suite /data/suite
    environment:
      RUNBACK_TOKEN: ${RUNBACK_UI_TOKEN:-${RUNBACK_TOKEN:?set it in .env to a secret}}
      RUNBACK_DB: postgresql://runback@postgres:5432/runback
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env to a secret}
      # As the browser reaches Phoenix.
      RUNBACK_TRACE_URL: http://localhost:6006/redirects/traces/{trace}
    ports:
      - 127.0.0.1:8788:8788
    volumes:
      - runback:/data
    depends_on:
      - postgres
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8788/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 20s
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

  postgres:
    image: postgres:17.6-bookworm
    environment:
      POSTGRES_USER: runback
      POSTGRES_DB: runback
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env to a secret}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, runback]
      interval: 5s
      timeout: 5s
      start_period: 30s
    shm_size: 256mb
    restart: unless-stopped

  phoenix:
    image: arizephoenix/phoenix:version-20.26.1
    environment:
      PHOENIX_WORKING_DIR: /data
      PHOENIX_TELEMETRY_ENABLED: "false"
      PHOENIX_ALLOW_EXTERNAL_RESOURCES: "false"
      PHOENIX_DISABLE_AGENT_ASSISTANT: "true"
      PHOENIX_ENABLE_MCP_SERVER: "false"
      PHOENIX_ALLOWED_SANDBOX_PROVIDERS: NONE
    ports:
      - 127.0.0.1:6006:6006
    volumes:
      - phoenix:/data
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:6006/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 90s
    restart: unless-stopped

  jaeger:
    profiles: [jaeger]
    image: cr.jaegertracing.io/jaegertracing/jaeger:2.20.0
    ports:
      - 127.0.0.1:16686:16686
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:13133/status"]
      interval: 10s
      timeout: 5s
      start_period: 20s
    restart: unless-stopped

volumes:
  runback:
  postgres:
  phoenix:
