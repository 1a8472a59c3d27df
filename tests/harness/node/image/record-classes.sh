#!/bin/bash
# Runs a short job once, inside the image's file system, so that `java` records the classes that it loads.
set -e
export RECORD_CLASSES=1
taskmanager.sh start-foreground &
standalone-job.sh start-foreground -D execution.checkpointing.interval=300ms \
  -D execution.checkpointing.dir=file:///tmp/checkpoints --job-classname CountingJob --limit 10
kill $!
wait || true
rm -f /opt/flink/log/*
test -f /opt/flink/classes/jobmanager.jsa
