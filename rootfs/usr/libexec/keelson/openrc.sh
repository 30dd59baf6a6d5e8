# shellcheck shell=sh disable=SC2034
# What Keelson's OpenRC services have in common. Each script sources this.

supervisor=supervise-daemon
respawn_delay=1
respawn_max=0
retry=TERM/20/KILL/5
# By this Keelson knows a daemon whose supervisor has died. OpenRC passes no RC_
# variable on, and one that begins with KEELSON_ would be read as config.
export OPENRC_SERVICE="$RC_SVCNAME"
: "${output_log:=/var/log/$RC_SVCNAME.log}"
: "${error_log:=$output_log}"
: "${log_limit_kib:=8192}"

# Nothing else rotates the log, so the supervisor's one timer does. The daemon
# keeps the file open for appending: it is copied and emptied, never renamed.
: "${healthcheck_timer:=120}"
healthcheck() {
	if [ -f "$error_log" ] && [ "$(wc -c <"$error_log")" -gt $((log_limit_kib * 1024)) ]; then
		(umask 077 && tail -c $((log_limit_kib * 1024)) "$error_log" >"$error_log.1")
		true >"$error_log"
	fi
	# A failure restarts the daemon. One that has a heartbeat makes the file anew while it works.
	[ -z "$heartbeat" ] || rm "$heartbeat"
}
