"""Real clusters, the product as a subprocess, and waiting: what the tests stand on."""
