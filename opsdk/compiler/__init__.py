"""The compiler of row kernels: parse, trace into a graph, derive, schedule and emit.

Each stage is a function of the one before, and its result prints:

```python
program = trace(parse("out = x * x;"), interface)
print(program)
print(emit(derive(program, {"out": seed}, {"x": "x_grad"})).statements)
```
"""
