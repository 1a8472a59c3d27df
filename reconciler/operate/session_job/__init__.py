"""FlinkSessionJob: the job lifecycle on a session cluster that another resource owns."""
