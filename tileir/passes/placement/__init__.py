"""Which thread holds each element."""
