"""How our processes reach each other: message framing, disposable children, sockets and shared memory."""
