"""The twin of `field.wider.delta_decode`."""

import triton
import triton.language as tl


@triton.jit
def tl_recur(Q, K, V, Gate, Beta, Slots, Pool, Out, H: tl.constexpr, D: tl.constexpr, BV: tl.constexpr):
    js, head, seq = tl.program_id(0) * BV + tl.arange(0, BV), tl.program_id(1), tl.program_id(2)
    pair, ds = seq * H + head, tl.arange(0, D)
    query, key = tl.load(Q + pair // 2 * D + ds).to(tl.float32), tl.load(K + pair // 2 * D + ds).to(tl.float32)
    query *= tl.rsqrt(tl.sum(query * query) + 1e-6) * D**-0.5
    key *= tl.rsqrt(tl.sum(key * key) + 1e-6)
    memory = Pool + ((tl.load(Slots + seq) * H + head) * D + ds[:, None]) * D + js[None, :]
    state = tl.load(memory) * tl.exp(tl.load(Gate + pair))
    delta = (tl.load(V + pair * D + js) - tl.sum(state * key[:, None], 0)) * tl.sigmoid(tl.load(Beta + pair))
    state += key[:, None] * delta[None, :]
    tl.store(Out + pair * D + js, tl.sum(state * query[:, None], 0))
    tl.store(memory, state)
