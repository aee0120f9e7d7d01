#!/bin/sh
# Runs a firmware in QEMU and serves the simulator on its UART.
# Usage: fly.sh FIRMWARE.elf [options of `hilkit sim`]
set -eu
firmware=$1
shift

output=$(mktemp)
qemu-system-arm -machine netduinoplus2 -display none -monitor none -serial pty -kernel "$firmware" >"$output" 2>&1 &
qemu=$!
trap 'kill $qemu 2>/dev/null || true; rm -f "$output"' EXIT
trap 'exit 130' INT TERM HUP

until pty=$(sed -n 's/^char device redirected to \([^ ]*\) .*/\1/p' "$output") && [ -n "$pty" ]; do
    kill -0 $qemu 2>/dev/null || { cat "$output" >&2; exit 1; }
    sleep 0.1
done
"${PYTHON:-python3}" -m hilkit sim --serve mavlink --at "$pty" "$@"
