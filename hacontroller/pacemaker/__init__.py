"""fence_hacontroller, the fence agent through which Pacemaker starts a recovery."""
