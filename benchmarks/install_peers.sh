#!/bin/sh
# Installs the toolkits that compare.py measures against, each in its own environment under .peers/.
set -eu
cd "$(dirname "$0")/.."

make install-dev
uv=.uv/bin/uv
mkdir -p .peers
"$uv" export --quiet --frozen --no-hashes | grep '^torch==' >.peers/overrides.txt

install_peer() {
    environment=.peers/$1
    shift
    # pyonmttok, which both peers import, has no build past Python 3.12.
    "$uv" venv --quiet --clear --no-project --python 3.12 "$environment"
    "$uv" pip install --quiet --python "$environment" "$@"
}

# OpenNMT-py pins an old torch. It runs on taiyaku's locked version, so that both have the same kernels.
install_peer onmt --overrides .peers/overrides.txt OpenNMT-py==3.5.1 safetensors
# eole needs torch.jit.script, so it gets the newest torch that it allows. It imports aiohttp without declaring it.
install_peer eole eole==0.6.4 aiohttp
