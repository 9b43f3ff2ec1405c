"""Rewrites of a program, after which arrays can compute it. Each maps a `Program` to a `Program`.

| File | Leaves a program with |
|---|---|
| loops.py | No loop whose length depends on the data, and no `scan` |
| words.py | No integer that needs 64 bits, for a device that lacks them |
| guards.py | What a framework's autodiff needs to find the kernel's own gradient |

scans.py solves each recurrence for loops.py, as steps that affine.py or extremes.py recognises.
They add these ops to the compiler's: `list` is an attr that is a list, `cumsum` and `prefix` run
along an axis, `part` is one result of a `prefix`, and `high` is the upper half of an integer.
"""
