"""Message brokers: taking what they announce, and announcing what this site has."""
