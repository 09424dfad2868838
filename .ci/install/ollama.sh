# A real Ollama, and a model small enough for two cores. The tests start their own server.
TOOLS="${TOOLS:-/var/cache/orchestra-ci}"
export ORCHESTRA_TEST_OLLAMA_MODELS="$TOOLS/ollama-models"
export PATH="$PATH:$TOOLS/ollama-bin"

if [ ! -x "$TOOLS/ollama-bin/ollama" ]; then
    micromamba create -y -q -p "$TOOLS/ollama" -c conda-forge 'ollama=*=cpu*'
    mkdir -p "$TOOLS/ollama-bin"
    ln -sf "$TOOLS/ollama/bin/ollama" "$TOOLS/ollama-bin/ollama"
fi

if [ ! -f "$ORCHESTRA_TEST_OLLAMA_MODELS/.complete" ]; then (
    set -e
    weights="$TOOLS/smollm2"
    uv tool run -q --from huggingface_hub hf download HuggingFaceTB/SmolLM2-135M-Instruct --quiet \
        --include '*.json' --include '*.safetensors' --include merges.txt --local-dir "$weights"

    port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
    export OLLAMA_HOST="127.0.0.1:$port" OLLAMA_MODELS="$ORCHESTRA_TEST_OLLAMA_MODELS" OLLAMA_NO_CLOUD=1
    export HOME="$TOOLS/ollama-home"
    mkdir -p "$HOME"
    ollama serve >"$HOME/serve.log" 2>&1 &
    server=$!
    trap 'kill $server' EXIT
    until ollama list >/dev/null 2>&1; do
        kill -0 $server
        sleep 0.2
    done

    # Ollama lets a model call tools only if its template mentions them. With more threads than free
    # cores, inference slows a hundredfold.
    cat >"$HOME/small.modelfile" <<MODELFILE
FROM $weights
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
TEMPLATE """{{ if .Tools }}<|im_start|>system
Tools: {{ range .Tools }}{{ .Function.Name }} {{ end }}<|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
MODELFILE
    cat >"$HOME/small-text.modelfile" <<MODELFILE
FROM small
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
MODELFILE
    for model in small small-text; do
        ollama create "$model" -f "$HOME/$model.modelfile"
    done
    touch "$OLLAMA_MODELS/.complete"
) fi
