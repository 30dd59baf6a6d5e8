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

# Nothing else rotates the log, so the supervisor's one timer does. A respawn
# resets that timer, so each start of the daemon does too: a script begins its
# command_args with $log_args and the daemon's path.
command=/usr/libexec/keelson/with-log-limit
log_args="$error_log $log_limit_kib"
: "${healthcheck_timer:=120}"
healthcheck() {
	/usr/libexec/keelson/with-log-limit "$error_log" "$log_limit_kib"
	# A failure restarts the daemon. One that has a heartbeat makes the file anew while it works.
	[ -z "$heartbeat" ] || rm "$heartbeat"
}
