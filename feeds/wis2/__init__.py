"""WIS2 notification messages, over MQTT."""
