"""The steps of `desired.reader`: a tree to files, a file to documents, a document to manifests."""
