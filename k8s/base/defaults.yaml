# Flink and operator options that apply to every resource, under its own flinkConfiguration.
kubernetes.operator.health.canary.resource.timeout: 1 min
