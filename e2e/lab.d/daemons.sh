# The lab's long-running programs, each with a log and a recorded process id.

# start_daemon NAME COMMAND…, in a session of its own so that the caller's Ctrl-C misses it.
start_daemon() {
  (
    cd /
    # A daemon outlives its caller, and must not keep that caller's locks or pipes open.
    for descriptor in "/proc/$BASHPID/fd/"*; do
      descriptor=${descriptor##*/}
      ((descriptor <= 2)) || exec {descriptor}>&-
    done
    exec setsid env -i "PATH=$state/bin:/usr/sbin:/usr/bin:/sbin:/bin" "HOME=$state" "${@:2}"
  ) </dev/null &>>"$state/logs/$1" &
  echo $! >"$state/pids/$1"
  disown
}

daemon_pid() { cat "$state/pids/$1"; }
daemon_runs() { [[ -e $state/pids/$1 ]] && kill -0 "$(daemon_pid "$1")" 2>/dev/null; }
daemon_ended() { ! daemon_runs "$1"; }

kill_daemon() {
  if daemon_runs "$1"; then kill -KILL "$(daemon_pid "$1")"; fi
  await "the end of $1" daemon_ended "$1"
  rm -f "$state/pids/$1"
}

show_daemon_logs() { tail -n 5 "$state"/logs/* >&2; }
