"""Sarracenia over AMQP: its messages, and subscribing and publishing."""
