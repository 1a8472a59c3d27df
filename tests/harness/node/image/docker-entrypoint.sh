#!/bin/bash
# Like the official image's entrypoint, this knows Flink's roles by name and does not stay root.
if [[ $1 =~ ^(jobmanager|taskmanager|standalone-job)$ ]]; then
  set -- "/opt/flink/bin/$1.sh" start-foreground "${@:2}"
fi
if ((EUID == 0)); then
  set -- setpriv --reuid=9999 --regid=9999 --clear-groups "$@"
fi
exec "$@"
