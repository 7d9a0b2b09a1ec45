#!/usr/bin/env bash
# Runs a check against a real Phoenix: phoenix.sh [phoenix|compose] [ARGUMENT...]. Needs Linux and chromium.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Phoenix needs an older OpenTelemetry than Runback is tested with.
export PHOENIX_VENV="${PHOENIX_VENV:-$PWD/.venv-phoenix}"
if [ ! -x "$PHOENIX_VENV/bin/phoenix" ]; then
  .venv/bin/python -m venv "$PHOENIX_VENV"
  "$PHOENIX_VENV/bin/pip" install --quiet arize-phoenix==20.26.1 'opentelemetry-sdk<1.46' \
    'opentelemetry-instrumentation>=0.60b0' opentelemetry-exporter-otlp-proto-http
fi

# Its gRPC port opens on every interface, so it gets a network that has only loopback.
isolated=(unshare --net)
[ "$(id -u)" = 0 ] || isolated+=(--map-current-user --keep-caps)
exec "${isolated[@]}" bash -c 'ip link set lo up && exec "$@"' - \
  .venv/bin/python -m "benchmarks.tracing.${1:-phoenix}" "${@:2}"
