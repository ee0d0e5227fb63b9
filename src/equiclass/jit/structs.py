"""Mutable state that Python builds and kernels share by reference.

A named tuple of arrays is copied, and each array's reference count updated, at every call between
kernels. A `Struct` is passed as one pointer, and its scalar fields are assignable. Its address is a
type-erased handle, which lets one compiled search work with every score and test.

In memory a struct is a sequence of 64-bit words: one per scalar or nested struct, and for an array
its data pointer followed by its shape. The Python object owns the arrays. Kernels only borrow them,
and only Python can replace one.
"""

from array import array
from collections.abc import Callable
from struct import Struct as Layout
from typing import Any, ClassVar, dataclass_transform, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.mviewbuf import memoryview_get_buffer
from numba.np.numpy_support import as_dtype

from equiclass.jit.array_types import get_numba_type

_WORD_TYPE = ir.IntType(64)


class StructType(types.Type):  # type: ignore[misc]
    """The Numba type of a `Struct` subclass.

    `fields` maps each field name to its Numba type, and `offsets` to its offset in 64-bit words.
    `word_count` is the size of the struct.
    """

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.offsets: dict[str, int] = {}
        self.word_count = 0
        for field, field_type in fields.items():
            self.offsets[field] = self.word_count
            self.word_count += 1 + getattr(field_type, "ndim", 0)
        super().__init__(name)

    @property
    def key(self) -> Any:
        """The name and fields, by which Numba compares and hashes the type."""
        return self.name, tuple(self.fields.items())


def describe_type(numba_type: Any) -> str:
    """Return a text that determines the memory layout of `numba_type`."""
    if not isinstance(numba_type, StructType):
        return str(numba_type)
    fields = (f"{name}: {describe_type(field)}" for name, field in numba_type.fields.items())
    return f"{numba_type.name}({', '.join(fields)})"


class _Field:
    """The descriptor through which Python writes one field, at `word_offset` in the struct.

    Small searches build many structs, so each kind of field does minimal work per access. Without
    `__get__`, a field is read from the instance dictionary, which keeps its value alive.
    """

    def __init__(self, name: str, field_type: Any, word_offset: int) -> None:
        self.name, self.field_type, self.word_offset = name, field_type, word_offset

    def __set__(self, struct: Struct, value: Any) -> None:
        struct.__dict__[self.name] = value
        struct._words[self.word_offset] = value.address


class _ArrayField(_Field):
    """A field that holds a contiguous array."""

    def __init__(self, name: str, field_type: Any, word_offset: int) -> None:
        super().__init__(name, field_type, word_offset)
        self.dtype, self.ndim = as_dtype(field_type.dtype), field_type.ndim
        self.layout = Layout("q" * (1 + self.ndim))

    def __set__(self, struct: Struct, value: Any) -> None:
        value = np.ascontiguousarray(value, self.dtype)
        if value.ndim != self.ndim:
            raise TypeError(f"{self.name} must have {self.ndim} dimensions; got {value.ndim}")
        struct.__dict__[self.name] = value
        address = memoryview_get_buffer(value, True)  # several times as fast as `ctypes.data`
        self.layout.pack_into(struct._words, 8 * self.word_offset, address, *value.shape)


class _ScalarField(_Field):
    """A field that kernels can assign, so it is read from the struct's words."""

    def __init__(self, name: str, field_type: Any, word_offset: int) -> None:
        super().__init__(name, field_type, word_offset)
        self.layout = Layout(as_dtype(field_type).char)

    def __get__(self, struct: Struct, owner: type) -> Any:
        return self.layout.unpack_from(struct._words, 8 * self.word_offset)[0]

    def __set__(self, struct: Struct, value: Any) -> None:
        self.layout.pack_into(struct._words, 8 * self.word_offset, value)


def _select_field_class(field_type: Any) -> type[_Field]:
    if isinstance(field_type, StructType):
        return _Field
    return _ArrayField if isinstance(field_type, types.Array) else _ScalarField


@dataclass_transform(kw_only_default=True, eq_default=False)
class Struct:
    """The base class of structs. Declare annotated fields, as in a dataclass.

    Fields are scalars, arrays or other structs, and scalars may have defaults. `address` is the
    location of the struct's words in memory.
    """

    _numba_type_: ClassVar[StructType]
    _setters: ClassVar[dict[str, Callable[[Struct, Any], None]]]
    _required_names: ClassVar[frozenset[str]]
    _default_words: ClassVar[array[int]]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = {name: get_numba_type(hints[name]) for name in cls.__annotations__}
        cls._numba_type_ = struct_type = StructType(f"{cls.__module__}.{cls.__name__}", fields)
        cls._required_names, cls._setters = frozenset(fields.keys() - vars(cls).keys()), {}
        prototype = object.__new__(cls)
        prototype._words = cls._default_words = array("q", [0] * struct_type.word_count)
        for name, field_type in fields.items():
            field = _select_field_class(field_type)(name, field_type, struct_type.offsets[name])
            if name not in cls._required_names:
                field.__set__(prototype, vars(cls)[name])
            cls._setters[name] = field.__set__
            setattr(cls, name, field)

    def __init__(self, **values: Any) -> None:
        setters = self._setters
        if not self._required_names <= values.keys() <= setters.keys():
            names = (self._required_names - values.keys()) | (values.keys() - setters.keys())
            raise TypeError(f"missing or unknown fields: {sorted(names)}")
        self._words: array[int] = self._default_words[:]
        self.address: int = self._words.buffer_info()[0]
        for name, value in values.items():
            setters[name](self, value)

    def retain_object(self, target: object) -> None:
        """Keep `target` alive with this struct, which holds only its address."""
        self._retained_object = target

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._numba_type_.fields}

    def __setstate__(self, values: dict[str, Any]) -> None:
        Struct.__init__(self, **values)


@register_model(StructType)
class _StructModel(models.PrimitiveModel):  # type: ignore[misc]
    """The data model of a struct: a pointer to 64-bit words."""

    def __init__(self, manager: Any, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, _WORD_TYPE.as_pointer())


@infer_getattr
class _StructAttributes(AttributeTemplate):  # type: ignore[misc]
    """The typing template for attribute access on a struct."""

    key = StructType

    def generic_resolve(self, struct_type: StructType, field: str) -> Any:
        """Return the Numba type of `field`, or None if `struct_type` has no such field."""
        return struct_type.fields.get(field)


def _get_field_pointer(builder: Any, struct: Any, word_offset: int, value_type: Any) -> Any:
    """Emit a pointer to the `value_type` stored at `word_offset` in `struct`."""
    return builder.bitcast(builder.gep(struct, [_WORD_TYPE(word_offset)]), value_type.as_pointer())


def _lower_getattr(
    context: Any, builder: Any, struct_type: StructType, struct: Any, field: str
) -> Any:
    """Emit the code that reads `field`. An array is a borrowed view with no reference count."""
    field_type, offset = struct_type.fields[field], struct_type.offsets[field]
    if not isinstance(field_type, types.Array):
        pointer = _get_field_pointer(builder, struct, offset, context.get_data_type(field_type))
        return context.unpack_value(builder, field_type, pointer)
    element_type = context.get_data_type(field_type.dtype)
    shape = [
        builder.load(_get_field_pointer(builder, struct, offset + 1 + i, _WORD_TYPE))
        for i in range(field_type.ndim)
    ]
    strides = [_WORD_TYPE(as_dtype(field_type.dtype).itemsize)]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(field_type)(context, builder)
    context.populate_array(
        array,
        data=builder.load(_get_field_pointer(builder, struct, offset, element_type.as_pointer())),
        shape=shape,
        strides=strides,
        itemsize=strides[-1],
        meminfo=None,
    )
    return array._getvalue()


def _lower_setattr(context: Any, builder: Any, signature: Any, args: Any, field: str) -> None:
    """Emit the code that assigns the scalar `field`."""
    struct_type, value_type = signature.args
    field_type = struct_type.fields[field]
    if isinstance(field_type, types.Array | StructType):
        raise TypeError(f"a kernel cannot assign the non-scalar field {field}")
    pointer = _get_field_pointer(
        builder, args[0], struct_type.offsets[field], context.get_data_type(field_type)
    )
    context.pack_value(
        builder, field_type, context.cast(builder, args[1], value_type, field_type), pointer
    )


def _unbox_struct(struct_type: StructType, struct: Any, c: Any) -> Any:
    """Emit the conversion of the Python object `struct` to a pointer."""
    address = c.pyapi.object_getattr_string(struct, "address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD_TYPE.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer, is_error=cgutils.is_null(c.builder, pointer))


lower_getattr_generic(StructType)(_lower_getattr)
lower_setattr_generic(StructType)(_lower_setattr)
unbox(StructType)(_unbox_struct)
