"""Logstash's language of named patterns."""
