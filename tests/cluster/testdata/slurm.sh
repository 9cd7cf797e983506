# Usage: slurm.sh FOLDER, after hosts.sh. Starts Slurm, with h1 and h2 as its nodes.
cd "$1"
export SLURM_CONF="$1/slurm.conf"
mkdir tmp-h1 tmp-h2
echo CgroupPlugin=cgroup/v1 >cgroup.conf
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=h1
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation=$1/state
SlurmctldPidFile=$1/slurmctld.pid
SlurmctldLogFile=$1/slurmctld.log
SlurmdSpoolDir=$1/spool-%n
SlurmdPidFile=$1/slurmd-%n.pid
SlurmdLogFile=$1/slurmd-%n.log
TmpFS=$1/tmp-%n
NodeName=h[1-2] CPUs=4
PartitionName=all Nodes=ALL Default=YES
END

on() {
	host=$1
	shift
	nsenter --net="/run/netns/$host" --uts="/run/uts/$host" "$@"
}
(umask 077; head -c 128 /dev/urandom >munge.key)
on h1 /usr/sbin/munged --force --key-file="$1/munge.key" --log-file="$1/munged.log" --seed-file="$1/munge.seed"
on h1 /usr/sbin/slurmctld
on h1 /usr/sbin/slurmd
on h2 /usr/sbin/slurmd
on h1 timeout 60 sh -c 'until [ "$(sinfo -h -t idle -o %D)" = 2 ]; do sleep 0.2; done' || { tail slurm*.log; exit 1; }
