# Usage: hosts.sh FOLDER N, as the first thing in new network, mount and process namespaces.
# Makes the hosts h1 to hN, each with an ssh server, on two networks. Every host
# also has the same private bridge address, as machines that run Docker do.
cd "$1"
# Outside such namespaces, what follows would change the real machine.
[ "$(readlink /proc/1/exe)" = "$(readlink -f /bin/sh)" ] && [ -z "$(ip -o address)" ] || exit 1

mount -t tmpfs tmpfs /run
mkdir /run/sshd /run/uts /run/munge .ssh
ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519
ssh-keygen -q -t ed25519 -N '' -f host_key
cp .ssh/id_ed25519.pub .ssh/authorized_keys
echo "* $(cat host_key.pub)" >.ssh/known_hosts
echo 'KexAlgorithms curve25519-sha256' >.ssh/config
cat >sshd_config <<END
HostKey $1/host_key
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
END

# The hosts have their own accounts. Their root lives in this folder, and has only the key above.
{ echo "root:x:0:0::$1:/bin/sh"; grep -v '^root:' /etc/passwd; } >passwd
echo 'root:*:::::::' >shadow
echo '127.0.0.1 localhost' >hosts
mount --bind passwd /etc/passwd
mount --bind shadow /etc/shadow
mount --bind hosts /etc/hosts

for net in 0 1; do ip link add "switch$net" up type bridge; done
for i in $(seq "$2"); do
	echo "10.70.0.$i h$i" >>hosts
	ip netns add "h$i"
	ip -n "h$i" -batch - <<END
link set lo up
link add docker0 up type bridge
address add 172.17.0.1/16 dev docker0
END
	for net in 0 1; do
		ip link add "h$i-$net" up master "switch$net" type veth peer name "eth$net" netns "h$i"
		ip -n "h$i" address add "10.7$net.0.$i/24" dev "eth$net"
		ip -n "h$i" link set "eth$net" up
	done
	touch "/run/uts/h$i"
	unshare --uts="/run/uts/h$i" hostname "h$i"
	ip netns exec "h$i" nsenter --uts="/run/uts/h$i" /usr/sbin/sshd -f "$1/sshd_config" -E "$1/sshd.log"
done

# The servers listen a moment after they detach.
for i in $(seq "$2"); do
	timeout 30 sh -c "until ss -N h$i -Hltn sport 22 | grep -q .; do sleep 0.02; done"
done
