"""Values and dataclass fields that are computed on first access."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from equiclass.graphs.graph import NamePair
from equiclass.jit.blas import limit_blas_threads


class Lazy[Value]:
    """A value that `compute_value` returns on first access."""

    def __init__(self, compute_value: Callable[[], Value]) -> None:
        self._compute_value = compute_value

    @cached_property
    def value(self) -> Value:
        """The computed value."""
        with limit_blas_threads():
            value = self._compute_value()
        self._compute_value = lambda: value  # releases the model
        return value


class _LazyField:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> object:
        if instance is None:
            raise AttributeError(self._name)  # the field has no default
        stored = vars(instance)[self._name]
        return stored.value if isinstance(stored, Lazy) else stored

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self._name] = value


def allow_lazy_fields[Class: type](*names: str) -> Callable[[Class], Class]:
    """Return a decorator that lets the fields `names` of a dataclass also take a `Lazy` value."""

    def add_descriptors(cls: Class) -> Class:
        for name in names:
            setattr(cls, name, _LazyField(name))
        return cls

    return add_descriptors


class LazyEdgeMapping[Value](Lazy[Mapping[NamePair, Value]], Mapping[NamePair, Value]):
    """A mapping that is computed on first access, which a stability replicate never makes."""

    def __getitem__(self, pair: NamePair) -> Value:
        return self.value[pair]

    def __iter__(self) -> Iterator[NamePair]:
        return iter(self.value)

    def __len__(self) -> int:
        return len(self.value)

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self.value),)
