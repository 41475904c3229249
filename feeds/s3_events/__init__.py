"""S3 event notifications, from a queue or over HTTP."""
