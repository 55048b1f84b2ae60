"""Writes both roles' sides of each post into the one program. Each role later drops the other's."""

from __future__ import annotations

from mlir.dialects import scf

from tileir.analysis.lookahead import Posts
from tileir.dialect.mailbox_ops import CollectOp, NewMailboxOp, PostOp
from tileir.dialect.structure import after, before, earlier_ops, ops_of


def write_posts(posts: Posts, roles: scf.IfOp) -> None:
    if posts == Posts():
        return
    with before(roles):
        mailbox = NewMailboxOp().result
    for op in posts.landings:
        with before(op):
            PostOp(mailbox)
            CollectOp(mailbox, [])
    for value in sorted(posts.scalars, key=lambda value: value.result_number):
        with after(value.owner):
            post = PostOp(mailbox, value)
            value.replace_all_uses_except(CollectOp(mailbox, [value.type]).result, post.operation)


def drop_collects(consumer: scf.IfOp) -> None:
    """The warps that post a value have it already."""
    for collect in ops_of(consumer, CollectOp):
        for value in collect.results:
            value.replace_all_uses_with(earlier_ops(collect)[0].value)
        collect.erase()
