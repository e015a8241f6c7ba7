#!/usr/bin/env bash
# Runs a command on a one-node SLURM cluster with two pretend GPUs: tests/cluster.sh COMMAND...
#
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. The cluster lives in
# namespaces of its own, with no network but the loopback interface. It ends with the command, and
# changes nothing on the machine. tests/site_commands.py makes it as strict as a real site.
set -euo pipefail

if [ -z "${CLUSTER_FOLDER:-}" ]; then
  CLUSTER_FOLDER=$(mktemp -d /tmp/cluster.XXXXXX)
  export CLUSTER_FOLDER
  trap 'rm -rf "$CLUSTER_FOLDER"' EXIT
  unshare --net --mount --pid --fork --kill-child --mount-proc "$0" "$@"
  exit
fi

home=$CLUSTER_FOLDER
host=$(hostname -s)
mkdir "$home"/{bin,etc,state,spool}
head -c 128 /dev/urandom >"$home/munge.key"
chmod 600 "$home/munge.key"
for number in 0 1; do mknod "$home/gpu$number" c 1 3; done
echo "Name=gpu Type=pretend File=$home/gpu[0-1]" >"$home/etc/gres.conf"
cat >"$home/etc/slurm.conf" <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# A requeued job waits for its credential to expire.
AuthInfo=socket=$home/munge.sock,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
MinJobAge=3600
KillWait=10
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=16 RealMemory=200000 Gres=gpu:pretend:2
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=gpus Nodes=ALL MaxTime=INFINITE State=UP
END
export SLURM_CONF=$home/etc/slurm.conf
site=$(realpath "$(dirname "$0")/site_commands.py")
python=$(python3 -c "import sys; print(sys.executable)")
for name in sbatch srun; do
  printf '#!/bin/bash\nexec %q -I %q %q "$@"\n' "$python" "$site" "$(command -v $name)" >"$home/bin/$name"
  chmod +x "$home/bin/$name"
done
export PATH=$home/bin:$PATH
ip link set lo up
ip address add 127.0.0.2/8 dev lo # without a second address, names cannot be looked up

munged --force --key-file="$home/munge.key" --socket="$home/munge.sock" \
  --pid-file="$home/munged.pid" --log-file="$home/munged.log" --seed-file="$home/munge.seed"
slurmctld
slurmd
for _ in $(seq 60); do
  sinfo --noheader --format=%t 2>/dev/null | grep -qx idle && break
  sleep 0.5
done
"$@"
