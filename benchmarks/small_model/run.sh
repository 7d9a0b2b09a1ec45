#!/usr/bin/env bash
# Serves SmolLM2-1.7B-Instruct on loopback and runs check.py on it: run.sh [PART...]. Needs llama.cpp on the PATH.
set -euo pipefail
cd "$(dirname "$0")/../.."
here=benchmarks/small_model
cache="${MODEL_CACHE:-$HOME/.cache/runback-small-model}"
port="${MODEL_PORT:-18434}"

command -v llama-server >/dev/null || { echo "Put llama.cpp's llama-server on the PATH." >&2; exit 2; }
mkdir -p "$cache"
if [ ! -f "$cache/q4_0.gguf" ]; then
  .venv/bin/python -m venv "$cache/venv"
  "$cache/venv/bin/pip" install --quiet gguf==0.19.0 huggingface-hub ml-dtypes safetensors
  "$cache/venv/bin/python" $here/convert.py "$cache/f16.gguf"
  llama-quantize "$cache/f16.gguf" "$cache/partial.gguf" Q4_0 >"$cache/quantize.log" 2>&1
  mv "$cache/partial.gguf" "$cache/q4_0.gguf"
  rm "$cache/f16.gguf"
fi

llama-server --model "$cache/q4_0.gguf" --host 127.0.0.1 --port "$port" --ctx-size 4096 --parallel 1 \
  --flash-attn off --jinja --chat-template-file $here/chat.jinja >"$cache/server.log" 2>&1 &
server=$!
trap 'kill $server' EXIT
curl --silent --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused --output /dev/null \
  "http://127.0.0.1:$port/health" || { echo "The server did not start: see $cache/server.log." >&2; exit 2; }
.venv/bin/python -u -m benchmarks.small_model.check "http://127.0.0.1:$port/v1" smollm2 "$cache/demo" "$@"
