"""FlinkBlueGreenDeployment: upgrade by starting the other colour beside the one that runs.

It writes only its two child FlinkDeployments and its Ingress. The children's own lifecycle runs the jobs.
"""
