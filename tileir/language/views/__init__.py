"""Views: immutable descriptions of a source under a stack of layers.

The same classes serve on the host, where extents are Python ints, and in a kernel, where they may be run-time
scalars. A view holds no op of its own: each access emits the whole stack afresh.
"""
