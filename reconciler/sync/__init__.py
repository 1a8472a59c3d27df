"""The sync loop: from a directory of manifests to custom resources."""
