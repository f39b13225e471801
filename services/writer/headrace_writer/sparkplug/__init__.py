"""Sparkplug B, by version 3.0 of its specification. No I/O.

A birth gives each metric a name, a datatype and an alias, and later data may carry only the alias.
Which birth holds for a message is settled once, on its way into the spool, and is stored with it.
So decoding needs no state, and gives the same rows in any order and at any later time.

`addresses` reads topics, and `schema` and `payloads` the bytes. `node` follows one node's `seq`,
births and deaths, and `nodes` all of them; `samples` stands in for both in `parse`. `births` keeps
what a birth declares. `values` reads one value by its datatype, and `metrics` a metric with all
that is in it. `rebirths` decides when to ask a node for a birth.
"""
