# berth ssh: runs in a workstation, and serves one connection on standard input and output. The
# first lines of input are the user's public key and the host's private one.
# shellcheck shell=sh
fail() {
	echo "berth ssh: $*" >&2
	exit 1
}

sshd=$(PATH=$PATH:/usr/sbin && command -v sshd) ||
	fail "this workstation has no sshd. Run \`apt-get update && apt-get install openssh-server\`" \
		"in it, or if it is hardened, add that package to its image. The default image has it."
user=$(id -un) || fail "sshd needs an entry in /etc/passwd for the workstation's user"
[ "$user" != root ] || mkdir -p /run/sshd
folder=$(mktemp -d) || fail "cannot keep the keys of this connection"
trap 'rm -rf "$folder"' EXIT

read -r line && echo "$line" >"$folder/authorized_keys"
while read -r line && [ -n "$line" ]; do echo "$line"; done >"$folder/host_key"
chmod 600 "$folder/host_key"

# sshd starts a session with next to no environment, so it is given that of any other command.
{
	sh -c 'unset TERM PWD OLDPWD SHLVL && export -p'
	cat <<-'END'
		[ -z "$SSH_ORIGINAL_COMMAND" ] || exec "$SHELL" -c "$SSH_ORIGINAL_COMMAND"
		cd /workspace 2>/dev/null
		exec "$SHELL"
	END
} >"$folder/session"

for sftp in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec; do
	[ ! -x "$sftp/sftp-server" ] || break
done
cat >"$folder/config" <<-END
	HostKey $folder/host_key
	AuthorizedKeysFile $folder/authorized_keys
	StrictModes no
	AuthenticationMethods publickey
	PermitRootLogin prohibit-password
	AllowAgentForwarding no
	X11Forwarding no
	PrintMotd no
	LogLevel FATAL
	Subsystem sftp $sftp/sftp-server
	ForceCommand . $folder/session
END
"$sshd" -i -e -f "$folder/config"
