"""The MQTT broker.

`subscriber` is the door. It keeps one `listener` going, which serves one `connection`.
`intake` takes its messages to the `inbox`, which is all that this stage knows of the spool.
`client` adapts aiomqtt, and `packets` and `frames` take the incoming bytes apart without I/O.
`terms` reads what the broker grants, and `filters` brings the session's filters up to date.
`numbering` follows the packet ids: `drops` learns from it what the broker left out, and
`redeliveries` what it sent twice. `edge_nodes` follows Sparkplug's births for the intake.
"""
