"""The queue of each nova-compute in RabbitMQ."""
