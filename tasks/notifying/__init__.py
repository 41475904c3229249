"""What the step `notify` asks of Prefect: `automations.py` finds who listens for an event."""
