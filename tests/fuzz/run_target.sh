#!/usr/bin/env bash
# run_target.sh FUZZER SEEDS WORK TARGET [SECONDS] runs one target for scripts/fuzz.sh, and fails on a finding.
set -euo pipefail
fuzzer=$1 seeds=$2 work=$3 target=$4 seconds=${5:-}

findings=$work/findings/$target log=$work/$target.log corpus=$work/corpus/$target
rm -rf "$findings"
mkdir -p "$findings" "$seeds/$target"
options=(-max_len=32768 -timeout=60 -malloc_limit_mb=256 -rss_limit_mb=2048 -report_slow_units=60 -print_final_stats=1)
if [[ -n $seconds ]]; then
  options+=(-max_total_time="$seconds")
else
  corpus=$work/short/$target
  rm -rf "$corpus"
  options+=(-seed=1 -reload=0 -runs=$(($(find "$seeds/$target" -type f | wc -l) + 2000)))
fi
mkdir -p "$corpus"

export FERRULE_FUZZ_TARGET=$target FERRULE_FUZZ_SERVED=$seeds/served
status=0 TIMEFORMAT="%0R s, %0U s + %0S s of CPU"
took=$({ time "$fuzzer" "${options[@]}" -artifact_prefix="$findings/" "$corpus" "$seeds/$target" &>"$log"; } 2>&1) || status=1
runs=$(grep -aoE '^#[0-9]+' "$log" | tail -1) || true
count=$(find "$findings" -type f | wc -l)
echo "$target: ${runs#\#} runs in $took, $count findings"
((status == 0 && count == 0)) || { grep -a 'SUMMARY\|ERROR\|runtime error' "$log" | sort -u; echo "see $log"; exit 1; }
