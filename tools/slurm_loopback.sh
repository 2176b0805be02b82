#!/usr/bin/env bash
# Run a command beside a private, single-node SLURM that listens on loopback only, and stop that SLURM afterwards:
#
#     sudo apt-get install slurm-wlm munge
#     sudo tools/slurm_loopback.sh .venv/bin/pytest --long -k slurm
#
# It needs root, as slurmd does. All of its files are in a temporary folder; the system's SLURM settings are not used.
set -euo pipefail

state=$(mktemp -d)
chmod 755 "$state"
mkdir "$state/controller" "$state/node"
daemons=()
stop() {
    scancel --quiet --user "$(id -un)" 2>/dev/null || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$state"
}
trap stop EXIT

export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<CONF
ClusterName=loopback
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=3600
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=64000
PartitionName=all Nodes=ALL Default=YES State=UP
CONF

mungekey --create --keyfile "$state/munge.key"
munged --foreground --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --seed-file "$state/munge.seed" >"$state/munged.log" 2>&1 &
daemons+=($!)
sleep 1
for daemon in slurmctld slurmd; do
    "$daemon" -D >"$state/$daemon.log" 2>&1 &
    daemons+=($!)
done

for _ in $(seq 30); do
    if [ "$(timeout 5 sinfo --noheader --format %T 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "SLURM did not come up:" >&2
tail -n 8 "$state"/*.log >&2
exit 1
