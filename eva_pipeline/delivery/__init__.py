"""Sending the accepted subset to a server: the gate, the connection, the transfer and its record."""
