"""Somebody else's exchanges: importing, proxying, rerunning and monitoring them."""
