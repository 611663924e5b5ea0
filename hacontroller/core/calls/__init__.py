"""Every slow call, declared once: reads, writes, and the services that they go to."""
