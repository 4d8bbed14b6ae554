"""A diagnosis as a document for a ticket."""
